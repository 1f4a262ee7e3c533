defaults: [_pair, _self_]
label: Reasoning, seed 0
reasoning: true
finetune: {reply: reasoning, seed: 0}
