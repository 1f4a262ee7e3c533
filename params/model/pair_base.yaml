# The base of study=pair, decoded as its fine-tuned arms are.
defaults: [smollm2_135m, _self_]
label: Base
sampling: {temperature: 0}
