# Other problems of the same kind, on which the models are fine-tuned.
defaults: [animals_matched, _self_]
seed: 1000
