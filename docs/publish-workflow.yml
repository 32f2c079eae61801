# Builds a .ninfer artifact from a recipe and its lock, checks it, and on request
# uploads it. No GPU is needed. Copy this to .github/workflows/ in the repository
# that holds model.yaml and model.lock; publishing.md lists the variables to set.
name: Build the model

on:
  push:
    paths: [model.yaml, model.lock]
  workflow_dispatch:
    inputs:
      upload:
        description: Upload to the Hub
        type: boolean
        default: false

permissions:
  contents: read

concurrency:
  group: model-${{ github.ref }}

jobs:
  build:
    runs-on: ${{ vars.MODEL_RUNNER || 'ubuntu-latest' }}
    timeout-minutes: 240
    env:
      ARTIFACT: out/model.ninfer
    steps:
      - uses: actions/checkout@v4

      - name: Check the variables
        env:
          REPOSITORY: ${{ vars.NINFERKIT_REPOSITORY }}
          REF: ${{ vars.NINFERKIT_REF }}
        run: ': "${REPOSITORY:?set NINFERKIT_REPOSITORY}" "${REF:?set NINFERKIT_REF}"'

      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.NINFERKIT_REPOSITORY }}
          ref: ${{ vars.NINFERKIT_REF }}
          path: .ninferkit

      - uses: actions/setup-go@v5
        with:
          go-version-file: .ninferkit/go.mod
          cache-dependency-path: .ninferkit/go.sum

      - name: Build ninferkit
        run: |
          make -C .ninferkit build
          echo "$PWD/.ninferkit/bin" >> "$GITHUB_PATH"

      - name: Convert, held to the lock
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        run: >-
          convert --recipe model.yaml --lock model.lock --locked
          --require-engine ninfer --model-card --out "$ARTIFACT"

      - name: Verify
        run: convert verify "$ARTIFACT"

      - name: Smoke-test on the CPU
        run: serve smoke "$ARTIFACT" --device cpu

      - name: Upload
        if: inputs.upload
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
          MODEL_REPOSITORY: ${{ vars.MODEL_REPOSITORY }}
        run: pipx run --spec huggingface_hub hf upload "$MODEL_REPOSITORY" out .
