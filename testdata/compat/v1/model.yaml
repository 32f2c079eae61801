version: 1
description: The recipe of the stored artifact.
extends: qwen3_6_27b_a8_mtp_q4q5
rules:
  - match: text/layers/*/mlp/*
    method: grouped_gptq
  - match: text/layers/*/attention/output
    method: grouped_search
build:
  model: checkpoint
  sources: {calibration: model.stats}
  proposal: {rows: 128, ranking: text.txt}
  name: mini
  out: out/model.ninfer
