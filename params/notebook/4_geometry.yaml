reads:
  - {pass: replay, task: main}
  - {pass: replay, task: main, other_precisions: true}
