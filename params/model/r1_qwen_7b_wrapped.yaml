# The 7B distill as the public copy of the workshop code may have loaded it: in float16,
# and with the rotary base of Qwen2.5-7B-Instruct, which is 100 times its own.
defaults: [r1_qwen_7b, _self_]
label: R1-Qwen 7B, wrong base
precision: fp16
rope_base: 1000000
