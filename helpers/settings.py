"""The type of every setting in `params/`. An unknown key is an error."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Precision = Literal["float32", "bf16", "fp16", "int8", "nf4"]
Architecture = Literal["qwen2", "qwen3", "llama", "gpt2"]
Notebook = Literal[
    "0_workshop",
    "1_scale",
    "2_training",
    "3_tasks",
    "4_geometry",
    "5_mechanism",
    "7_llama70b",
]
WORKSHOP_LAYERS = (8, 12, 16, 19, 21, 23, 25, 27)  # of 28


class Settings(BaseModel):
    """Immutable, and closed to keys that it does not declare."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Shape(Settings):
    """A checkpoint's dimensions, for planning and rehearsing without it."""

    architecture: Architecture
    blocks: PositiveInt
    hidden: PositiveInt
    heads: PositiveInt
    kv_heads: PositiveInt
    head_size: PositiveInt
    mlp: PositiveInt
    vocab: PositiveInt

    @property
    def block_parameters(self) -> int:
        """Weights in all blocks together, which is what quantisation shrinks."""
        attention = 2 * self.head_size * (self.heads + self.kv_heads)
        mlp = (2 if self.architecture == "gpt2" else 3) * self.mlp
        return self.blocks * self.hidden * (attention + mlp)

    @property
    def cache_values(self) -> int:
        """Numbers in the key-value cache for each token."""
        return 2 * self.blocks * self.kv_heads * self.head_size


class Sampling(Settings):
    """Decoding. Temperature 0 is greedy and top_k 0 is off."""

    temperature: NonNegativeFloat = 0.0
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    top_k: NonNegativeInt = 0
    repetition_penalty: PositiveFloat = 1.0
    max_new_tokens: PositiveInt = 2048
    seed: NonNegativeInt = 0


class Server(Settings):
    """An OpenAI-compatible completions server that writes the traces."""

    url: str
    precision: str
    name: str | None = None
    requests: PositiveInt = 64
    retries: NonNegativeInt = 4
    timeout: PositiveFloat = 3600


class Model(Settings):
    """One file of `params/model/`."""

    id: str
    revision: str | None = None
    label: str | None = None
    base: str | None = None
    training: Literal["base", "instruct", "distilled", "rl", "unknown"] = "unknown"
    reasoning: bool = False
    template: dict[str, bool | str] = {}
    precision: Precision = "float32"
    sampling: Sampling = Sampling()
    server: Server | None = None
    shape: Shape | None = None
    layers: Annotated[list[int], Field(min_length=2)] | None = None
    gpus: PositiveInt = 1
    optional: bool = False
    trained: bool = True  # false for random weights, which would fail the loss check

    @property
    def engine(self) -> tuple[str, str]:
        """What writes the traces, and at what precision."""
        if self.server is None:
            return "transformers", self.precision
        return f"server {self.server.name or ''}".strip(), self.server.precision

    def layer_set(self, blocks: int) -> list[int]:
        """The blocks to read. By default the workshop's, scaled, and the last three."""
        scaled = [round(k * (blocks - 1) / 27) for k in (2, *WORKSHOP_LAYERS)]
        layers = self.layers or [*scaled, *range(max(0, blocks - 3), blocks)]
        for layer in layers:
            if not 0 <= layer < blocks:
                raise ValueError(
                    f"layer {layer} is out of range: the blocks are 0 to {blocks - 1}"
                )
        return sorted({*layers, blocks - 1})

    @model_validator(mode="after")
    def _layers_exist(self) -> Self:
        if self.shape:
            self.layer_set(self.shape.blocks)
        return self


class Source(Settings):
    """One file of a dataset: its place under `datasets`, and where it comes from."""

    file: str
    url: str | None = None
    sha256: str | None = None
    member: str | None = None
    hub: str | None = None
    how: str | None = None

    @model_validator(mode="after")
    def _url_has_checksum(self) -> Self:
        names_commit = re.search(r"/[0-9a-f]{40}/", self.url or "")
        if self.url and not (self.sha256 or names_commit):
            raise ValueError("a url needs its sha256, unless it names a commit")
        return self


class Task(Settings):
    """One file of `params/task/`."""

    reader: str
    path: Path | None = None
    sources: list[Source] = []
    hub: str | None = None  # a dataset on the Hugging Face hub, in place of files
    subset: str | None = None
    split: str = "train"
    records: PositiveInt | None = None  # read only so many of each file
    instruction: str = r"Reason step by step, and put your final answer in \boxed{}."
    distance: Literal["undirected", "directed"] = "undirected"
    seed: NonNegativeInt = 0
    form: Literal["plain", "distractors", "matched"] = "plain"
    depth: PositiveInt = 5
    fan_in: PositiveInt = 2
    credit: str | None = None  # with none, nothing of the task is released


class Probe(Settings):
    """One file of `params/probe/`: the headline probe and the grid around it."""

    dim: PositiveInt
    curvature: PositiveFloat
    seeds: PositiveInt
    folds: Annotated[int, Field(ge=2)]
    max_steps: PositiveInt
    geometries: Annotated[list[str], Field(min_length=1)]
    dims: Annotated[list[PositiveInt], Field(min_length=1)]
    curvatures: Annotated[list[PositiveFloat], Field(min_length=1)]


class Study(Settings):
    """One file of `params/study/`."""

    name: str
    notebooks: dict[Notebook, list[str]]
    skip: list[Notebook] = []
    task: str = "chains"
    matched_task: str = "chains_matched"
    tasks: list[str] = []
    problems: PositiveInt
    task_problems: PositiveInt
    mechanism_problems: PositiveInt
    max_new_tokens: PositiveInt
    shard: PositiveInt
    pool: Literal["mean", "last"] = "mean"
    few_layers: Annotated[int, Field(ge=2)] = 4
    precisions: dict[str, list[Precision]] = {}
    passes: bool = True
    activations: bool = False


class Check(Settings):
    """A bound that a measure's whole interval must meet on each of some models."""

    measure: str
    models: list[str]
    above: float | None = None
    below: float | None = None
    control: bool = False  # about the models without reasoning training
    converged: float = 0.8

    @model_validator(mode="after")
    def _has_bound(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("a check needs `above`, `below` or both")
        return self


class Claim(Settings):
    """One rule of `params/verdicts.yaml`."""

    text: str
    notebook: Notebook
    study: str
    checks: list[Check]


class Machine(Settings):
    """How work is batched and spread. None of it is part of a store key."""

    launcher: Literal["local", "slurm"]
    workers: PositiveInt | None
    batch_tokens: PositiveInt
    batch_traces: PositiveInt
    slurm: dict[str, Any]


class Costs(Settings):
    """What `study plan` assumes where nothing has been measured."""

    hardware: str
    memory_gb: PositiveFloat
    teraflops: PositiveFloat
    block_milliseconds: PositiveFloat
    prompt_tokens: PositiveInt
    reasoning_tokens: PositiveInt
    answer_tokens: PositiveInt


class Config(Settings):
    """Everything, composed."""

    project: Path
    overrides: list[str]
    root: Path
    datasets: Path
    rehearse: bool
    stage: Literal["all", "traces", "gpu", "notebooks"]
    rate: NonNegativeFloat
    budget: NonNegativeFloat | None
    markers: Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1)]
    study: Study
    probe: Probe
    models: dict[str, Model]
    tasks: dict[str, Task]
    verdicts: dict[str, Claim]
    machine: Machine
    costs: Costs

    @property
    def names_study(self) -> bool:
        """Whether the study was asked for, and is not just the default."""
        return any(override.startswith("study=") for override in self.overrides)

    @property
    def store(self) -> Path:
        return self.root / "store"

    @property
    def results(self) -> Path:
        return self.root / "results" / self.study.name

    @property
    def figures(self) -> Path:
        """The project's `figures/`, unless the results are kept elsewhere."""
        home = self.project if self.root == self.project / "data" else self.root
        return home / "figures" / self.study.name

    @property
    def pairings(self) -> list[tuple[str, str]]:
        """Each notebook to run, with its model."""
        return [
            (notebook, model)
            for notebook, models in sorted(self.study.notebooks.items())
            if notebook not in self.study.skip
            for model in models
        ]
