defaults: [_pair, _self_]
label: Answer only, seed 1
finetune: {reply: answer, seed: 1}
