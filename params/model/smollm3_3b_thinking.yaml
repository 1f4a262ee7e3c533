id: HuggingFaceTB/SmolLM3-3B
revision: fcdab600285a1a9288ed2b08a38e2499bb9cca79
label: SmolLM3 3B thinking
base: SmolLM3-3B-Base
training: distilled  # on reasoning traces, and then tuned on preferences
reasoning: true
precision: float32
template: {enable_thinking: true}
sampling:
  temperature: 0.6
  top_p: 0.95
  top_k: 0
  repetition_penalty: 1.0
  max_new_tokens: 32768
shape:
  architecture: smollm3
  blocks: 36
  hidden: 2048
  heads: 16
  kv_heads: 4
  head_size: 128
  mlp: 11008
  vocab: 128256
layers: [3, 10, 16, 21, 25, 27, 30, 32, 33, 34, 35]
