# @package _global_
# What a wrong rotary base does to the workshop's gap, on a model that a CPU can run.
study:
  notebooks:
    0_workshop: [smollm2_135m_instruct, smollm2_135m_instruct_wrapped]
  matched_task: chains_branched
  workshop_task: syllogisms
  problems: 500
  task_problems: 40
  mechanism_problems: 50
  max_new_tokens: 48
  shard: 100
