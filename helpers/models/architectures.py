"""The one table of the architectures that can be studied.

A row says where a family keeps its parts. Nothing else in the package names a family,
and this module imports no torch, so that planning can read it.
"""

from dataclasses import dataclass

from helpers.errors import StudyError
from helpers.settings import Shape

WEIGHT_BYTES = {"float32": 4, "bf16": 2, "fp16": 2, "int8": 1, "nf4": 0.5625}


@dataclass(frozen=True)
class Architecture:
    """One family of models. The defaults describe Llama.

    Attributes:
        blocks: The path of the decoder blocks in the base model.
        norm: The path of the final norm in the base model.
        projection: The path, in a block, of the map from the joined attention heads.
        attention: The module whose output attention adds to the residual stream.
        mlp: The module whose output the MLP adds to the residual stream.
        mlp_matrices: How many weight matrices an MLP has.
        norm_weight: The value that a norm's weight has before training.
        kernel: The attention implementation of transformers that is exact for it.
    """

    blocks: str = "layers"
    norm: str = "norm"
    projection: str = "self_attn.o_proj"
    attention: str = "self_attn.o_proj"
    mlp: str = "mlp"
    mlp_matrices: int = 3
    norm_weight: float = 1.0
    kernel: str = "sdpa"

    @property
    def heads_sum(self) -> bool:
        """Whether the heads add up to what attention writes, with no norm between."""
        return self.attention == self.projection


# The keys are the `model_type` of a checkpoint's config.json.
ARCHITECTURES = {
    "llama": Architecture(),
    "mistral": Architecture(),
    "phi3": Architecture(),
    "qwen2": Architecture(),
    "qwen3": Architecture(),
    "qwen3_moe": Architecture(),
    "smollm3": Architecture(),
    "olmo2": Architecture(
        attention="post_attention_layernorm", mlp="post_feedforward_layernorm"
    ),
    "gemma": Architecture(norm_weight=0.0),
    "gemma2": Architecture(
        attention="post_attention_layernorm",
        mlp="post_feedforward_layernorm",
        norm_weight=0.0,
        kernel="eager",  # sdpa leaves out the cap on its attention scores
    ),
    "gemma3_text": Architecture(
        attention="post_attention_layernorm",
        mlp="post_feedforward_layernorm",
        norm_weight=0.0,
    ),
    "gpt2": Architecture(
        blocks="h",
        norm="ln_f",
        projection="attn.c_proj",
        attention="attn.c_proj",
        mlp_matrices=2,
    ),
}


def architecture(name: object, source: str = "The model") -> Architecture:
    """Return a family's row, and refuse a family whose parts are not known."""
    if not isinstance(name, str) or name not in ARCHITECTURES:
        raise StudyError(
            f"{source} has the architecture {name!r}. "
            f"Supported: {', '.join(ARCHITECTURES)}."
        )
    return ARCHITECTURES[name]


def block_parameters(shape: Shape) -> int:
    """The weights in all blocks together, which is what quantisation shrinks."""
    attention = 2 * shape.head_size * (shape.heads + shape.kv_heads)
    matrices = architecture(shape.architecture).mlp_matrices
    mlp = matrices * shape.mlp * max(1, shape.experts)
    return shape.blocks * shape.hidden * (attention + mlp)


def weight_bytes(shape: Shape, precision: str) -> float:
    """The memory that the weights take. Embeddings are never quantised."""
    each = WEIGHT_BYTES.get(precision, WEIGHT_BYTES["bf16"])
    embeddings = 2 * shape.vocab * shape.hidden * max(2, each)
    return block_parameters(shape) * each + embeddings
