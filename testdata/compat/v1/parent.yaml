version: 1
extends: bf16
requires: dense
adopts: reference
rules:
  - match: "*"
    except: [text/token_embedding, "vision/*"]
    kind: projection
    format: Q8
build:
  model:
    from: example/mini
    revision: 0123abc
    sha256: {config.json: 43e6bf1e04bd36e319d547eda5a8daf7dca2a436ae471ea39afc35a0aedc88f3}
  components: [text, vision, mtp]
  proposal: true
  name: parent
