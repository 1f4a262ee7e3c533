fits: 145
fits_on_traces: 55
reads:
  - {pass: prompts, task: workshop}
  - {pass: prompts, task: matched}
  - {pass: prompts, task: matched, untrained: true}
  - {pass: prompts, task: replications}
  - {pass: replay, task: main}
  - {pass: replay, task: main, untrained: true}
  - {pass: replay, task: matched}
  - {pass: replay, task: matched, untrained: true}
  - {pass: replay, task: replications}
  - {pass: replay, task: replications, untrained: true}
