# The same mistake as in r1_qwen_7b_wrapped: a rotary base 100 times its own.
defaults: [smollm2_135m_instruct, _self_]
label: SmolLM2 135M Instruct, wrong base
rope_base: 10000000
