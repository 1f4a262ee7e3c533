# As animals, with prompts of one length.
defaults: [animals, _self_]
form: matched
