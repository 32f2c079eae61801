# yaml-language-server: $schema=recipe.schema.json
version: 1
description: qwen3_8_27b, with 8-bit activations allowed in the Q4/Q5 text layers.
extends: qwen3_8_27b
adopts: reference
rules:
  - match: text/layers/*
    kind: projection
    except: "*/{a,b}_projection"
    optional: true # a model without linear layers has nothing to except
    activation_policy: AllowA8

  # Given a finished artifact, copy its words and read no checkpoint's weights.
  - match: "*"
    kind: stored
    when: {source: reference}
    source: reference
  - match: "*"
    kind: quantized
    when: {source: reference}
    method: import_encoded

build:
  out: qwen3_8_27b_a8.ninfer
