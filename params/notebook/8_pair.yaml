listed_models_only: true
reads:
  - {pass: prompts, task: main}
  - {pass: replay, task: matched}
  - {pass: worked, task: matched}
  - {pass: worked, task: matched, untrained: true}
  - {pass: nodes, task: trees}
