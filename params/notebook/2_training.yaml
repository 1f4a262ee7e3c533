fits: 35
fits_on_traces: 33
cut_order: 4
reads:
  - {pass: prompts, task: workshop}
  - {pass: replay, task: main}
