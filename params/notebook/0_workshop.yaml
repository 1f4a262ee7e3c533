fits: 75
reads:
  - {pass: prompts, task: main}
  - {pass: prompts, task: matched}
  - {pass: prompts, task: replications}
