# yaml-language-server: $schema=recipe.schema.json
version: 1
description: What all Qwen recipes share. Q4/Q5 vision layers, a Q8 MTP head and Q8 drafters; the text stays BF16.
rules:
  - match: vision/patch_embedding
    format: q6_g64_fp16
  - match: vision/layers/*/{attention/{query,key,value},mlp/fc1}
    format: q4_g64_fp16
  - match: vision/layers/*/{attention/output,mlp/fc2}
    format: q5_g64_fp16
  - match: vision/merger/{fc1,fc2}
    format: q8_g32_fp16

  - match: "{mtp,dflash,dflash2}/*"
    kind: projection
    except: ["mtp/*/moe/{router,shared_score}", "dflash2/*/{kernel,hidden}_projection"]
    optional: true # a dense model has no router to except
    format: q8_g32_fp16

  # A drafter applies one matrix to its own block and to the context.
  - match: "{dflash,dflash2}/layers/*/attention/context_*"
    share: ./*
