# `make vllm` installs it. It has never been run by this project: see docs/gpu.md.
name: vllm
precision: bf16
program: .vllm/bin/vllm
requests: 128
logprobs: false  # it returns token ids without them, and they would slow every step
driver: 595  # its wheel is built for CUDA 13.2
compiler: true  # for Triton
shared_memory_mb: 640
arguments: [
  serve, "{id}",
  --revision, "{revision}",
  --tokenizer-revision, "{revision}",
  --served-model-name, "{id}",
  --host, "{host}",
  --port, "{port}",
  --dtype, "{dtype}",
  --max-model-len, "{context}",
  --max-num-seqs, "{requests}",
  --tensor-parallel-size, "{gpus}",
  --load-format, safetensors,
  --generation-config, vllm,  # or it would take the checkpoint's sampling defaults
]
environment:
  VLLM_HOST_IP: 127.0.0.1  # for the traffic between its own processes
  GLOO_SOCKET_IFNAME: lo
  NCCL_SOCKET_IFNAME: lo
  VLLM_USE_FLASHINFER_SAMPLER: 0  # which is compiled at first use, and takes no seed
  VLLM_NO_USAGE_STATS: 1
