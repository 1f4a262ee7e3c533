fits: 100
reads:
  - {pass: prompts, task: main}
  - {pass: prompts, task: matched}
  - {pass: prompts, task: matched, untrained: true}
  - {pass: prompts, task: replications}
  - {pass: replay, task: main}
  - {pass: replay, task: main, untrained: true}
  - {pass: replay, task: matched}
  - {pass: replay, task: matched, untrained: true}
  - {pass: replay, task: replications}
  - {pass: replay, task: replications, untrained: true}
