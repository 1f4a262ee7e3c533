# @package _global_
# A real reasoning model that a CPU can run, with thinking on and off.
study:
  notebooks:
    0_workshop: &modes [smollm3_3b_thinking, smollm3_3b_direct]
    1_scale: *modes
    2_training: *modes
    3_tasks: *modes
    4_geometry: *modes
    5_mechanism: *modes
  matched_task: chains_branched
  replications: [prontoqa]
  tasks: [entailmentbank]
  tree_task: trees_irregular
  precisions:
    smollm3_3b_thinking: [int8, nf4]
  workshop_task: syllogisms
  problems: 500
  traces: {chains: 200}
  skip_trace_controls: true
  task_problems: 100
  mechanism_problems: 20
  patching_problems: 50
  max_new_tokens: 2000
  shard: 100
tasks:
  entailmentbank:
    sources:  # the development split has more trees than the study reads
      - file: entailmentbank/task_1/dev.jsonl
        url: https://raw.githubusercontent.com/allenai/entailment_bank/daac2fdb7ab52ec3ef8f2953f59288c1edd7c2f0/data/public_dataset/entailment_trees_emnlp2021_data_v2/dataset/task_1/dev.jsonl
        sha256: a9779787851fcdf2cdd5841520deda73474ebc4915e562225744807b5d8d1f5d
lead_model: smollm3_3b_thinking
costs:
  reasoning_tokens: 1100

# What these sizes cannot decide, as it was written down before the run:
# - `depth` needs traces of length-matched problems, and there are none.
# - `markers` and `tree_curvature` have too few traces and trees for a small effect.
# - `mode` can show a difference of about 0.2, and not a smaller one.
# - With no gap, the rules about its cause are not testable.
verdicts:
  mode:
    text: Thinking widens the gap on a model's own traces.
    notebook: 2_training
    study: reasoner
    about: the two modes of SmolLM3
    checks:
      - {measure: trace_gap, above: 0.1, converged: 0, models: [smollm3_3b_thinking],
         less: smollm3_3b_direct, otherwise: it is no wider than with thinking off}
