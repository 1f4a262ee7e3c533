fits: 100
reads:
  - {pass: prompts, task: workshop}
  - {pass: prompts, task: matched}
  - {pass: prompts, task: replications}
