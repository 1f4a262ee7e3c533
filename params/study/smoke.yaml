# @package _global_
# The least that exercises every notebook: their default, and what nbval checks.
defaults: [demo, _self_]
study:
  notebooks:
    7_llama70b: [smollm2_135m_instruct]
  tree_task: trees_7
  problems: 20
  task_problems: 10
  mechanism_problems: 10
  max_new_tokens: 8
probe:
  seeds: 1
  folds: 2
  max_steps: 100
