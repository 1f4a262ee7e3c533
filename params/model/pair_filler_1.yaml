defaults: [_pair, _self_]
label: Filler, seed 1
finetune: {reply: filler, seed: 1}
