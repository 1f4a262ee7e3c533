fits: 90
fits_on_traces: 40
cut_order: 5
reads:
  - {pass: replay, task: main}
  - {pass: prompts, task: workshop}
  - {pass: scaled, task: workshop}
  - {pass: lens, task: main}
  - {pass: attribution, task: main}
  - {pass: prompts, task: matched}
  - {pass: patching, task: matched}
