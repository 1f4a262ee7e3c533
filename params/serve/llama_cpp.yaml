# For trying the launcher without a GPU. It reads gguf/<model>.gguf in the project, which
# you convert from the model's weights. Nothing checks that file, so state its precision.
name: llama.cpp
precision: float32
program: ${oc.env:LLAMA_SERVER,llama-server}
requests: 2
arguments: [
  --model, "gguf/{model}.gguf",
  --alias, "{id}",
  --host, "{host}",
  --port, "{port}",
  --ctx-size, "{context}",
  --parallel, 1,
  --cache-type-k, f32,
  --cache-type-v, f32,
]
