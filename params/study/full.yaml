# @package _global_
# Every branch of the plan.
defaults: [minimum, _self_]
study:
  fallback: minimum
  notebooks:
    0_workshop: [r1_qwen_1_5b, r1_qwen_7b, r1_qwen_7b_wrapped, qwen_7b, qwen_math_7b]
    1_scale: &models [r1_qwen_1_5b, r1_qwen_7b, qwen_7b, qwen_math_7b, r1_qwen_14b,
                      qwen_14b, r1_qwen_32b, qwen_32b, qwq_32b, qwen3_32b_thinking,
                      qwen3_32b_direct]
    2_training: *models
    3_tasks: [r1_qwen_7b, qwen_7b, r1_qwen_14b, r1_qwen_32b, qwen_32b]
    5_mechanism: *models
    7_llama70b: [r1_llama_70b, llama_70b]
  # Add pfolio once you have access to it.
  tasks: [prontoqa, proofwriter, folio, gsm8k, math, strategyqa, entailmentbank,
          trees_7, trees_15, trees_31, trees_63]
