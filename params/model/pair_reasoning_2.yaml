defaults: [_pair, _self_]
label: Reasoning, seed 2
reasoning: true
finetune: {reply: reasoning, seed: 2}
