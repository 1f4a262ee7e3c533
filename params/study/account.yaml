# @package _global_
# What makes the workshop's gap, on a model that has one and a model that has none.
study:
  notebooks:
    0_workshop: &models [smollm2_135m_instruct, gpt2]
    5_mechanism: *models
  workshop_task: syllogisms
  problems: 500
  traces: 0
  passes: false
  task_problems: 40
  mechanism_problems: 50
  max_new_tokens: 48
  shard: 100
