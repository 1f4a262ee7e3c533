# @package _global_
# The workshop's 7B pair, and the instruct model that shares the distill's base.
defaults: [_gpu, _self_]
study:
  notebooks:
    0_workshop: [r1_qwen_7b, r1_qwen_7b_wrapped, qwen_7b, qwen_math_7b]
    1_scale: &models [r1_qwen_7b, qwen_7b, qwen_math_7b]
    2_training: *models
