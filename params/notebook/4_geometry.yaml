fits: 70
reads:
  - {pass: prompts, task: main}
  - {pass: prompts, task: main, other_precisions: true}
  - {pass: replay, task: main}
  - {pass: replay, task: main, other_precisions: true}
  - {pass: nodes, task: trees}
