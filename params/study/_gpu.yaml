# @package _global_
# Sizes and prices that the studies on rented H100s share.
study:
  workshop_task: syllogisms
  matched_task: chains_branched
  replications: [prontoqa]
  problems: 1000
  task_problems: 500
  mechanism_problems: 200
  max_new_tokens: 8192
  shard: 250
machine:
  batch_tokens: 16384
  batch_traces: 128
rate: 2.75
costs:
  hardware: H100
  memory_gb: 80
  teraflops: 300
  block_milliseconds: 1.2
  server_gb_per_second: 2000
  fit_workers: 8  # a rented H100 comes with 16 cores or more
