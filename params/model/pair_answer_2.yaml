defaults: [_pair, _self_]
label: Answer only, seed 2
finetune: {reply: answer, seed: 2}
