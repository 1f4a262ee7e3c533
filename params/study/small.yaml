# @package _global_
# The CPU study whose tables are committed.
study:
  notebooks:
    0_workshop: [smollm2_135m_instruct, smollm2_135m, smollm2_360m_instruct, gpt2]
    # The other branches read traces, which take most of the time.
    1_scale: &model [smollm2_135m_instruct]
    2_training: *model
    3_tasks: *model
    4_geometry: *model
    5_mechanism: *model
  tasks: [prontoqa, proofwriter_natlang, folio, gsm8k, math, strategyqa, entailmentbank,
          trees_7, trees_15, trees_31, trees_63]
  tree_task: trees_irregular
  precisions:
    smollm2_135m_instruct: [int8, nf4]
  workshop_task: syllogisms
  problems: 500
  task_problems: 40
  mechanism_problems: 50
  max_new_tokens: 320
  shard: 100
  few_layers: 3
# The committed tables were made with these instructions and files.
tasks:
  chains: &true_or_false
    instruction: Reason step by step, then answer True or False.
  chains_matched: *true_or_false
  prontoqa: *true_or_false
  trees_7: *true_or_false
  trees_15: *true_or_false
  trees_31: *true_or_false
  trees_63: *true_or_false
  proofwriter_natlang:
    <<: *true_or_false
    records: 170
  folio:
    instruction: Reason step by step, then answer True, False or Unknown.
  strategyqa:
    instruction: Reason step by step, then answer Yes or No.
  math: {records: 400}
  entailmentbank:
    instruction: Reason step by step, then end with your final answer.
    sources:
      - file: entailmentbank/task_1/dev.jsonl
        url: https://raw.githubusercontent.com/allenai/entailment_bank/daac2fdb7ab52ec3ef8f2953f59288c1edd7c2f0/data/public_dataset/entailment_trees_emnlp2021_data_v2/dataset/task_1/dev.jsonl
        sha256: a9779787851fcdf2cdd5841520deda73474ebc4915e562225744807b5d8d1f5d
