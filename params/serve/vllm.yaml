# `make vllm` installs it. It has never been run by this project: see docs/gpu.md.
name: vllm
precision: bf16
program: .vllm/bin/vllm
requests: 128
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
  --gpu-memory-utilization, 0.93,
  --load-format, safetensors,
  --generation-config, vllm,  # or it would take the checkpoint's sampling defaults
]
environment:
  VLLM_HOST_IP: 127.0.0.1  # for the traffic between its own processes
  GLOO_SOCKET_IFNAME: lo
  NCCL_SOCKET_IFNAME: lo
  VLLM_NO_USAGE_STATS: 1
