# The same weights with thinking off, so the two differ in mode and not in training.
defaults: [smollm3_3b_thinking, _self_]
label: SmolLM3 3B direct
reasoning: false
template: {enable_thinking: false}
