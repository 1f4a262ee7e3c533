fits: 35
cut_order: 4
reads:
  - {pass: prompts, task: main}
  - {pass: replay, task: main}
