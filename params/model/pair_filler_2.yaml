defaults: [_pair, _self_]
label: Filler, seed 2
finetune: {reply: filler, seed: 2}
