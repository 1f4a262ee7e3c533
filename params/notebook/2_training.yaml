cut_order: 4
reads:
  - {pass: replay, task: main}
