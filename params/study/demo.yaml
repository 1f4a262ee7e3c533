# @package _global_
# Every branch on one small model, in minutes on a laptop. Too small to conclude from.
study:
  notebooks:
    0_workshop: &model [smollm2_135m_instruct]
    1_scale: *model
    2_training: *model
    3_tasks: *model
    4_geometry: *model
    5_mechanism: *model
  tasks: [trees_7]
  workshop_task: syllogisms
  problems: 60
  task_problems: 24
  mechanism_problems: 20
  max_new_tokens: 24
  shard: 60
  few_layers: 2
probe:
  seeds: 2
  folds: 3
  max_steps: 300
