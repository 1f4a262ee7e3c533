reads:
  - {pass: replay, task: main}
  - {pass: replay, task: main, untrained: true}
  - {pass: replay, task: matched}
  - {pass: replay, task: matched, untrained: true}
