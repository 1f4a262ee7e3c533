# @package _global_
# The scale ladder and the geometry checks.
defaults: [_gpu, _self_]
study:
  notebooks:
    0_workshop: [r1_qwen_7b, r1_qwen_7b_wrapped, qwen_7b]
    1_scale: [r1_qwen_7b, qwen_7b, r1_qwen_14b, qwen_14b, r1_qwen_32b, qwen_32b]
    4_geometry: [r1_qwen_7b, qwen_7b, r1_qwen_14b]
  tree_task: trees_irregular
  precisions:
    r1_qwen_7b: &all [int8, fp16, bf16]
    qwen_7b: *all
    r1_qwen_14b: *all
