defaults: [_pair, _self_]
label: Reasoning, seed 1
reasoning: true
finetune: {reply: reasoning, seed: 1}
