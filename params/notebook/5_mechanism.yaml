fits: 60
cut_order: 5
reads:
  - {pass: replay, task: main}
  - {pass: prompts, task: main}
  - {pass: lens, task: main}
  - {pass: attribution, task: main}
  - {pass: prompts, task: matched}
  - {pass: patching, task: matched}
