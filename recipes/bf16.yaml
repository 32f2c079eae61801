# yaml-language-server: $schema=recipe.schema.json
version: 1
description: No quantization. Every parameter keeps its direct format, BF16 for all weights.
rules: []
