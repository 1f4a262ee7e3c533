fits: 400
fits_on_traces: 100
cut_order: 3
reads:
  - {pass: replay, task: others}
  - {pass: replay, task: others, untrained: true}
  - {pass: nodes, task: others}
  - {pass: nodes, task: others, untrained: true}
  - {pass: statements, task: others}
