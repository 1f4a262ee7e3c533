# @package _global_
# Every planned model on bare prompts alone. It writes no trace, and `full` reuses it all.
defaults: [full, _self_]
study:
  fallback: null
  traces: 0
  passes: false
  skip: [3_tasks]  # proof graphs, which would treble the store
