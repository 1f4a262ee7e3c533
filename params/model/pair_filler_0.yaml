defaults: [_pair, _self_]
label: Filler, seed 0
finetune: {reply: filler, seed: 0}
