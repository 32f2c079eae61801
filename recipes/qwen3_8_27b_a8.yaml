# yaml-language-server: $schema=recipe.schema.json
version: 1
description: qwen3_8_27b, with 8-bit activations allowed in the Q4/Q5 text layers.
extends: qwen3_8_27b
rules:
  - match: text/layers/*
    kind: projection
    except: "*/{a,b}_projection"
    optional: true # a model without linear layers has nothing to except
    activation_policy: AllowA8
