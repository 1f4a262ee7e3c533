reader: entailmentbank
credit: EntailmentBank (Dalvi et al. 2021), CC BY.
sources:
  - file: entailmentbank/task_1/dev.jsonl
    url: https://raw.githubusercontent.com/allenai/entailment_bank/daac2fdb7ab52ec3ef8f2953f59288c1edd7c2f0/data/public_dataset/entailment_trees_emnlp2021_data_v2/dataset/task_1/dev.jsonl
    sha256: a9779787851fcdf2cdd5841520deda73474ebc4915e562225744807b5d8d1f5d
  # These two are pinned by their commit alone.
  - file: entailmentbank/task_1/test.jsonl
    url: https://raw.githubusercontent.com/allenai/entailment_bank/daac2fdb7ab52ec3ef8f2953f59288c1edd7c2f0/data/public_dataset/entailment_trees_emnlp2021_data_v2/dataset/task_1/test.jsonl
  - file: entailmentbank/task_1/train.jsonl
    url: https://raw.githubusercontent.com/allenai/entailment_bank/daac2fdb7ab52ec3ef8f2953f59288c1edd7c2f0/data/public_dataset/entailment_trees_emnlp2021_data_v2/dataset/task_1/train.jsonl
