listed_models_only: true
reads:
  - {pass: prompts, task: workshop}
  - {pass: traces, task: matched}
  - {pass: worked, task: matched}
  - {pass: worked, task: matched, untrained: true}
  - {pass: nodes, task: trees}
