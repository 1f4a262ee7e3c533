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

from helpers.files import digest
from helpers.layout import Layout
from helpers.stages import STAGES, Stage

Precision = Literal["float32", "bf16", "fp16", "int8", "nf4"]
Training = Literal["base", "instruct", "distilled", "rl", "finetuned", "unknown"]
TexName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w.=-]*$")]
SWITCH_WORDS = ("true", "false", "yes", "no", "on", "off", "0", "1")
WORKSHOP_LAYERS = (8, 12, 16, 19, 21, 23, 25, 27)  # of 28


class Settings(BaseModel):
    """Immutable, and closed to keys that it does not declare."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Shape(Settings):
    """A checkpoint's dimensions, for planning and rehearsing without it."""

    architecture: str
    blocks: PositiveInt
    hidden: PositiveInt
    heads: PositiveInt
    kv_heads: PositiveInt
    head_size: PositiveInt
    mlp: PositiveInt
    vocab: PositiveInt
    experts: NonNegativeInt = 0  # in a mixture, where `mlp` is the width of one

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

    url: str = Field(repr=False)
    precision: str
    name: str | None = None
    requests: PositiveInt = 64
    retries: NonNegativeInt = 4
    logprobs: bool = True  # llama.cpp gives token ids only with these
    timeout: PositiveFloat = 3600  # seconds in which no request gets a token
    # `serve=` sets these two, and its server gets its url as it starts.
    launch: str | None = None
    arguments: str = ""  # those that can change the tokens

    @property
    def label(self) -> str:
        """The engine, as the traces' key, the manifests and the paper give it."""
        name = self.launch or f"server {self.name or ''}".strip()
        return f"{name} {self.arguments}".strip()


class Serve(Settings):
    """One file of `params/serve/`: a server that `study run` starts for each model.

    Attributes:
        name: The engine, as manifests and the paper give it.
        precision: That at which it runs the weights.
        program: Its executable, by name or from the project folder.
        arguments: Its arguments, with the fields that docs/gpu.md lists in braces.
        environment: Variables to set for it.
        requests: How many requests it is sent at once.
        start_minutes: How long it may take to download and load a model.
        logprobs: Whether it gives token ids only beside log probabilities.
        driver: The oldest NVIDIA driver that it runs on, if it needs a GPU.
        compiler: Whether it needs a C compiler.
        shared_memory_mb: What it needs of /dev/shm when it uses several cards.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str
    precision: str
    program: str
    arguments: list[str]
    environment: dict[str, str] = {}
    requests: PositiveInt = 64
    start_minutes: PositiveFloat = 60
    logprobs: bool = True
    driver: PositiveInt | None = None
    compiler: bool = False
    shared_memory_mb: NonNegativeInt = 0


class Finetune(Settings):
    """How a model is trained from the checkpoint that its `id` names.

    Attributes:
        task: The task whose problems it learns. No study may score it on those.
        reply: What it learns to write: the proof's steps and the answer, the answer
            alone, or filler as long as those steps and then the answer.
        seed: Sets the order of the problems.
        problems: How many it sees, once each.
        batch: How many make one step.
        rate: The learning rate at its peak.
        optimiser: Adafactor needs about half the memory of AdamW.
    """

    task: str
    reply: Literal["reasoning", "answer", "filler"]
    seed: NonNegativeInt = 0
    problems: PositiveInt = 800
    batch: PositiveInt = 4
    rate: PositiveFloat = 3e-4
    optimiser: Literal["AdamW", "Adafactor"] = "AdamW"


class ModelSettings(Settings):
    """One file of `params/model/`."""

    id: str
    written_id: str | None = Field(None, exclude=True)  # of a folder, before resolving
    revision: str | None = None
    label: str | None = None
    base: str | None = None
    training: Training = "unknown"
    finetune: Finetune | None = None
    reasoning: bool = False
    template: dict[str, bool | str] = {}
    precision: Precision = "float32"
    rope_base: PositiveFloat | None = None  # in place of the checkpoint's rotary base
    sampling: Sampling = Sampling()
    server: Server | None = None
    shape: Shape | None = None
    layers: Annotated[list[int], Field(min_length=2)] | None = None
    gpus: PositiveInt = 1
    optional: bool = False
    trained: bool = True  # false for random weights, which would fail the loss check

    @property
    def public_id(self) -> str:
        """The hub id, or only the name of a folder."""
        return Path(self.id).name if Path(self.id).is_absolute() else self.id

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
    def _is_consistent(self) -> Self:
        if self.shape:
            self.layer_set(self.shape.blocks)
        for name, value in self.template.items():
            if isinstance(value, str) and value.lower() in SWITCH_WORDS:
                raise ValueError(
                    f"template.{name} is the text {value!r}, which a template takes "
                    "for true. Write true or false with no quotes"
                )
        if self.rope_base and self.server:
            raise ValueError("a server would not use `rope_base`")
        if self.finetune and (self.server or self.rope_base):
            raise ValueError("`finetune` cannot go with `server` or `rope_base`")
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
    # The names under which the store knows that file when it is not at hand.
    path_names: list[str] = Field(default=[], exclude=True)
    sources: list[Source] = []
    hub: str | None = None  # a dataset on the Hugging Face hub, in place of files
    subset: str | None = None
    split: str = "train"
    records: PositiveInt | None = None  # read only so many of each file
    instruction: str = r"Reason step by step, and put your final answer in \boxed{}."
    distance: Literal["undirected", "directed"] = "undirected"
    seed: NonNegativeInt = 0
    form: Literal["plain", "distractors", "matched", "branched", "irregular"] = "plain"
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


class Read(Settings):
    """One pass of the model that a notebook reads.

    Attributes:
        kind: The name of a file in `helpers/passes/`. It is written `pass`.
        task: `main`, `workshop`, `matched`, `replications`, `trees`, `others` for
            those of branch 3, or a task's own name.
        untrained: Read it from the network with random weights.
        other_precisions: Read it at each further precision in `study.precisions`.
    """

    kind: str = Field(alias="pass")
    task: str = "main"
    untrained: bool = False
    other_precisions: bool = False


class Notebook(Settings):
    """One file of `params/notebook/`.

    Attributes:
        reads: The passes that `stage=gpu` makes for it and `study plan` prices.
        source: The file in `notebooks/` that it runs, if that has another name.
        cut_order: When a budget drops it, from 1 up. Without one it is never dropped.
        listed_models_only: A model that is new to a study does not join it.
        gathers: It runs once, after all the others, on the results of every model.
        fits: About how many times it calls for fits, which `study plan` prices.
        fits_on_traces: How many of those it leaves out in a study with no traces.
    """

    reads: list[Read] = []
    source: str | None = None
    cut_order: PositiveInt | None = None
    listed_models_only: bool = False
    gathers: bool = False
    fits: NonNegativeInt = 20
    fits_on_traces: NonNegativeInt = 0


class Study(Settings):
    """One file of `params/study/`."""

    name: str
    notebooks: dict[str, list[str]]
    skip: list[str] = []
    task: str = "chains"
    workshop_task: str | None = None  # for the workshop's probes, in place of `chains`
    matched_task: str = "chains_matched"
    replications: list[str] = []  # further tasks for the main comparison
    tree_task: str | None = None  # the graphs on which every geometry is tried
    tasks: list[str] = []
    problems: PositiveInt
    # The most problems of a task that get traces: one number for all tasks, or one for
    # each task that gets any. By default every problem gets one.
    traces: NonNegativeInt | dict[str, NonNegativeInt] | None = None
    task_problems: PositiveInt
    mechanism_problems: PositiveInt
    patching_problems: PositiveInt | None = None  # by default `mechanism_problems`
    max_new_tokens: PositiveInt
    shard: PositiveInt
    pool: Literal["mean", "last"] = "mean"
    few_layers: Annotated[int, Field(ge=2)] = 4
    precisions: dict[str, list[Precision]] = {}
    passes: bool = True
    # Do not read the main task's traces again, untrained or at other precisions. No
    # rule needs those readings, and each takes as long as the first.
    skip_trace_controls: bool = False
    activations: bool = False
    fallback: str | None = None  # the study that a budget goes down to

    @property
    def main_tasks(self) -> list[str]:
        """The tasks that get `problems` problems and the whole layer set."""
        own = [self.task, *self.tasks_named("workshop"), self.matched_task]
        return list(dict.fromkeys([*own, *self.replications]))

    def problem_count(self, task: str) -> int:
        """The size of a task's sample for the depth probe."""
        return self.problems if task in self.main_tasks else self.task_problems

    def trace_count(self, task: str) -> int:
        """How many problems of that sample get traces."""
        most = self.traces
        if isinstance(most, dict):
            most = most.get(task, 0)
        count = self.problem_count(task)
        return count if most is None else min(most, count)

    def tasks_named(self, role: str) -> list[str]:
        """List the tasks that a notebook means by a role, or by a task's own name."""
        trees = [self.tree_task] if self.tree_task else []
        roles = {
            "main": [self.task],
            "workshop": [self.workshop_task or self.task],
            "matched": [self.matched_task],
            "replications": self.replications,
            "trees": trees,
            "others": list(dict.fromkeys([*self.tasks, *trees])),
        }
        return roles.get(role, [role])


class Check(Settings):
    """A bound that a measure's whole interval must meet on each of some models.

    Attributes:
        measure: A name in the evidence of the claim's notebook.
        models: Those on which it must hold.
        less: Another model, whose value is subtracted first, or the seeds of an arm.
        as_seeds: Whether the models are training seeds of one arm, and judged together.
        required: Whether the claim is not testable unless the estimate is in bounds.
        premise: Whether the claim is about something that this check must first find,
            such as a gap. Where it finds none, the claim is not testable.
        above: The lower bound.
        below: The upper bound.
        otherwise: What it means if the check fails.
        control: Whether it is about the models without reasoning training.
        converged: The share of the fits that must have converged.
    """

    measure: str
    models: list[str]
    less: str | list[str] | None = None
    as_seeds: bool = False
    required: bool = False
    premise: bool = False
    above: float | None = None
    below: float | None = None
    otherwise: str = ""
    control: bool = False
    converged: float = 0.8

    @property
    def subtracted(self) -> list[str]:
        """The models of `less`."""
        return [self.less] if isinstance(self.less, str) else self.less or []

    @model_validator(mode="after")
    def _has_bound(self) -> Self:
        if self.above is None and self.below is None:
            raise ValueError("a check needs `above`, `below` or both")
        return self


class Claim(Settings):
    """One rule of `params/verdicts.yaml`.

    Attributes:
        text: The claim.
        about: The models that it is about, as the paper's abstract counts it.
        plan: The expectation or failure condition of the study's plan that it tests.
        nowhere: What it means if only the control checks hold, and all others fail.
        notebook: The notebook that gives the evidence.
        study: The smallest study that runs every model that it names.
        checks: All that must hold.
    """

    text: str
    about: str = "models of 7B to 70B"
    plan: str = ""
    nowhere: str = ""
    notebook: str
    study: str
    checks: list[Check]

    @property
    def models(self) -> list[str]:
        """Every model that it names, those that are only subtracted included."""
        named = [m for check in self.checks for m in check.models + check.subtracted]
        return list(dict.fromkeys(named))

    @property
    def digest(self) -> str:
        """A hash of the checks. A result is judged only by rules that it ran under."""
        checks = [
            check.model_dump(exclude_defaults=True, exclude={"otherwise"})
            for check in self.checks
        ]
        return digest(checks)[:20]


class Machine(Settings):
    """How work is batched and spread. None of it is part of a store key."""

    launcher: Literal["local", "slurm"]
    workers: PositiveInt | None
    batch_tokens: PositiveInt
    batch_traces: PositiveInt
    memory_gb: PositiveFloat | None = None  # for the weights; by default what is free
    drop_weights: bool = False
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
    server_gb_per_second: PositiveFloat
    download_mb_per_second: PositiveFloat
    load_mb_per_second: PositiveFloat
    copy_mb_per_second: PositiveFloat
    fit_seconds: PositiveFloat
    fit_workers: PositiveInt = 1


class Author(Settings):
    """One author of the submission."""

    name: str
    affiliation: str = ""


class Submission(Settings):
    """What `study paper --latex` puts around the text.

    Attributes:
        authors: With none, the paper is anonymous.
        style: The name of a venue's .sty file in `venue/`.
        options: Its options, such as `final`.
        bibliography_style: One of natbib's, or the name of a .bst file in `venue/`.
    """

    authors: list[Author] = []
    style: TexName | None = None
    options: list[TexName] = []
    bibliography_style: TexName = "plainnat"


class Config(Settings):
    """Everything, composed."""

    project: Path
    overrides: list[str]
    asked_studies: list[str]
    only_notebook: str | None
    root: Path
    datasets: Path
    rehearse: bool
    variant: Annotated[str, Field(pattern=r"^\w[\w.-]{0,79}$")] | None
    serve: Serve | None = None
    regenerate: bool = False
    stage: Literal["all", "traces", "gpu", "notebooks"]
    rate: NonNegativeFloat
    budget: NonNegativeFloat | None
    passes_cut_order: PositiveInt
    published: list[str]
    beside: list[str] = []
    lead_model: str
    submission: Submission = Submission()
    markers: Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1)]
    study: Study
    probe: Probe
    models: dict[str, ModelSettings]
    tasks: dict[str, Task]
    notebooks: dict[str, Notebook]
    verdicts: dict[str, Claim]
    machine: Machine
    costs: Costs

    @property
    def layout(self) -> Layout:
        return Layout(self.project, self.root, self.study.name, self.variant)

    @property
    def store(self) -> Path:
        return self.layout.store

    @property
    def part(self) -> Stage:
        """The part of a run that `stage` asks for."""
        return STAGES[self.stage]

    @property
    def shown(self) -> list[Layout]:
        """The studies that the paper shows: those asked for, or else the published."""
        names = self.asked_studies or self.published
        return [self.layout.of_study(name) for name in names]

    @property
    def quoted(self) -> list[Layout]:
        """Every study whose tables the paper reads: those shown, and those beside."""
        beside = [] if self.asked_studies else self.beside
        return [*self.shown, *(Layout(self.project, self.root, n) for n in beside)]

    @property
    def pairings(self) -> list[tuple[str, str]]:
        """Each notebook to run, with its model."""
        return [
            (notebook, model)
            for notebook, models in sorted(self.study.notebooks.items())
            if notebook not in self.study.skip
            for model in models
        ]
