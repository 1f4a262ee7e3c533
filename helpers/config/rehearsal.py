"""Shrinks a study to tiny models with random weights."""

from typing import Any

from helpers.errors import StudyError
from helpers.files import digest
from helpers.settings import Config

# nf4 on the CPU needs widths that are multiples of 64.
REHEARSAL_SHAPE = {
    "hidden": 64,
    "heads": 2,
    "kv_heads": 1,
    "head_size": 32,
    "mlp": 64,
    "vocab": 1024,
}
REHEARSAL_SIZES = {
    "problems": 20,
    "task_problems": 12,
    "mechanism_problems": 12,
    "max_new_tokens": 6,
    "shard": 12,
    "few_layers": 2,
}
SWITCH = "enable_thinking"
REHEARSAL_PROBE = {"seeds": 1, "folds": 2, "max_steps": 10}


def rehearsed(config: Config) -> Config:
    """Shrink a study to the least that works, and give it a root of its own."""
    root = config.root / "rehearsal"
    models = {}
    for name, model in config.models.items():
        if model.shape is None:
            raise StudyError(f"A rehearsal needs `shape` in params/model/{name}.yaml.")
        shape = model.shape.model_copy(update=REHEARSAL_SHAPE)
        kind = model.id, shape.model_dump()
        # Models with one checkpoint have one stand-in, and so share their states too.
        folder = root / "models" / f"{shape.architecture}-{digest(kind)[:8]}"
        stand_in: dict[str, Any] = {
            "id": str(folder),
            "written_id": None,
            "revision": None,
            "server": None,
            "shape": shape,
            "trained": False,
            # A stand-in's chat template reads no other option.
            "template": {k: v for k, v in model.template.items() if k == SWITCH},
        }
        if model.finetune:
            stand_in["finetune"] = model.finetune.model_copy(update={"problems": 8})
        models[name] = model.model_copy(update=stand_in)
    return config.model_copy(
        update={
            "root": root,
            "models": models,
            "study": config.study.model_copy(update=REHEARSAL_SIZES),
            "probe": config.probe.model_copy(update=REHEARSAL_PROBE),
        }
    )
