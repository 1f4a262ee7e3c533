fits: 70
fits_on_traces: 25
reads:
  - {pass: prompts, task: workshop}
  - {pass: prompts, task: workshop, other_precisions: true}
  - {pass: replay, task: main}
  - {pass: replay, task: main, other_precisions: true}
  - {pass: nodes, task: trees}
