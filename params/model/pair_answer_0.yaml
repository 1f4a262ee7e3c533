defaults: [_pair, _self_]
label: Answer only, seed 0
finetune: {reply: answer, seed: 0}
