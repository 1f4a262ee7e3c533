"""What is left of a study and what it will cost, with no weights loaded."""

from functools import cache, cached_property

import pandas as pd

from helpers.environment import GB
from helpers.jobs.needs import model_jobs, needs
from helpers.models.architectures import weight_bytes
from helpers.results.currency import Currency
from helpers.results.variants import with_variant
from helpers.settings import Config
from helpers.study.costs import Planner

HOUR = 3600
MB = 1e6
STRETCHES = (1 / 3, 1, 2, 4)  # of the trace lengths that have not been measured
PRICED_FITS = 1000 * 5 * 5  # the problems, seeds and folds of `costs.fit_seconds`


def _shown(table: pd.DataFrame) -> str:
    return table.to_string(index=False, float_format="{:.2f}".format)


class Plan:
    """The work that is left of a study, and its price."""

    def __init__(self, config: Config) -> None:
        self.config, _ = with_variant(config)
        self.planner = Planner(self.config)
        self.state = cache(Currency(self.config).state)

    def _passes(self, stretch: float) -> pd.DataFrame:
        config = self.config
        priced: set[str] = set()
        rows = []
        for notebook, name in config.pairings:
            jobs = needs(config, notebook, name)
            costs = {job: self.planner.cost(name, job, stretch) for job in jobs}
            costs = {job: cost for job, cost in costs.items() if cost.problems}
            hashes = {job: self.planner.identity(name, job) for job in costs}
            own = {job: c for job, c in costs.items() if hashes[job] not in priced}
            priced.update(hashes.values())
            gpus = config.models[name].gpus
            hours = {job: cost.seconds * gpus / HOUR for job, cost in own.items()}
            bases = {cost.basis for cost in own.values() if cost.left}
            memory = max((cost.memory for cost in costs.values()), default=0)
            rows.append(
                {
                    "notebook": notebook,
                    "model": name,
                    "jobs_done": sum(not cost.left for cost in costs.values()),
                    "jobs_left": sum(cost.left > 0 for cost in costs.values()),
                    "tables": self.state(notebook, name) == "current",
                    "token_limit": self.planner.model(name).sampling["max_new_tokens"],
                    "memory_gb": memory / GB,
                    "disk_gb": sum(cost.disk for cost in own.values()) / GB,
                    "hours": sum(hours.values()),
                    "passes_hours": sum(hours[j] for j in own if j.model_pass.costly),
                    "dollars": sum(hours.values()) * config.rate,
                    "basis": " and ".join(sorted(bases)),
                }
            )
        return pd.DataFrame(rows)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each notebook and model. A shared job is priced only once."""
        return self._passes(1)

    @property
    def unfinished(self) -> list[str]:
        """The models that have passes left."""
        return list(dict.fromkeys(self.table.model[self.table.jobs_left > 0]))

    def _loading_seconds(self, name: str) -> float:
        """Weights load once for each precision, and once for a server."""
        model = self.planner.model(name)
        loads = {
            (job.precision, job.model_pass.server(model))
            for job in model_jobs(self.config, name)
            if self.planner.cost(name, job).seconds
        }
        rate = self.config.costs.load_mb_per_second * MB
        return (
            len(loads) * model.settings.gpus * weight_bytes(model.shape, "bf16") / rate
        )

    def _download_seconds(self) -> float:
        """The wait for downloads. Each runs while the model before it is being read.

        A disk that needs weights dropped may hold only one model, so then none does.
        """
        config = self.config
        sizes = self.planner.downloads(self.unfinished)
        busy = dict.fromkeys(sizes, 0.0)
        passes = self.table.groupby("model").hours.sum() * HOUR
        for name in [] if config.machine.drop_weights else self.unfinished:
            model = config.models[name]
            busy[model.id] += (passes[name] + self._loading_seconds(name)) / model.gpus
        rate = config.costs.download_mb_per_second * MB
        before = [0, *busy.values()]
        waits = zip(sizes.values(), before, strict=False)
        return sum(max(0, size / rate - hidden) for size, hidden in waits)

    @cached_property
    def fitting_hours(self) -> float:
        """The time that the notebooks without up-to-date tables take to fit probes."""
        config = self.config
        left = self.table[~self.table.tables | (self.table.jobs_left > 0)]
        notebooks = [config.notebooks[notebook] for notebook in left.notebook]
        calls = sum(notebook.fits for notebook in notebooks)
        if config.study.traces == 0:
            calls -= sum(notebook.fits_on_traces for notebook in notebooks)
        size = config.study.problems * config.probe.seeds * config.probe.folds
        return calls * config.costs.fit_seconds * size / PRICED_FITS / HOUR

    @cached_property
    def overheads(self) -> dict[str, float]:
        """The rented hours in which no model pass runs."""
        costs = self.config.costs
        stored = self.table.disk_gb.sum() * GB
        fits_here = self.config.part.runs_notebooks
        training = [self.planner.finetuning(name) for name in self.unfinished]
        stored += sum(each.disk for each in training)
        hours = {
            "downloads": self._download_seconds() / HOUR,
            "loading": sum(map(self._loading_seconds, self.unfinished)) / HOUR,
            "fitting": self.fitting_hours / costs.fit_workers if fits_here else 0,
            "copy home": stored / (costs.copy_mb_per_second * MB) / HOUR,
        }
        if any(model.finetune for model in self.config.models.values()):
            hours["fine-tuning"] = sum(each.seconds for each in training) / HOUR
        return hours

    def hours(self, stretch: float = 1) -> float:
        """All the hours, with unmeasured traces `stretch` times as long."""
        if self.table.empty:
            return 0
        table = self.table if stretch == 1 else self._passes(stretch)
        return table.hours.sum() + sum(self.overheads.values())

    @property
    def dollars(self) -> float:
        return self.hours() * self.config.rate

    def _subtotals(self) -> pd.DataFrame:
        hours = {**self.table.groupby("notebook").hours.sum(), **self.overheads}
        table = pd.DataFrame({"subtotal": list(hours), "hours": list(hours.values())})
        return table.assign(dollars=table.hours * self.config.rate)

    def _range(self) -> list[str]:
        costs = self.config.costs
        hours = [self.hours(stretch) for stretch in STRETCHES]
        if min(hours) == max(hours):
            return []
        table = pd.DataFrame(
            {
                "reasoning_tokens": [
                    round(s * costs.reasoning_tokens) for s in STRETCHES
                ],
                "answer_tokens": [round(s * costs.answer_tokens) for s in STRETCHES],
                "hours": hours,
                "dollars": [each * self.config.rate for each in hours],
            }
        )
        heading = "If traces not yet measured have these mean lengths, up to the limit:"
        return ["", heading, _shown(table)]

    def _disk_note(self) -> str:
        sizes = self.planner.downloads(self.unfinished).values()
        store = self.table.disk_gb.sum()
        return (
            f"The disk needs {store + sum(sizes) / GB:.0f} GB, or "
            f"{store + max(sizes) / GB:.0f} GB with machine.drop_weights=true, which "
            "deletes each model's weights once its states are stored."
        )

    def _notes(self) -> list[str]:
        config = self.config
        costs = config.costs
        downloads = sum(self.planner.downloads(self.unfinished).values())
        lines = [
            f"Left: {self.hours():.1f} hours of {costs.hardware}, ${self.dollars:,.0f} "
            f"at ${config.rate:g} an hour, {self.table.disk_gb.sum():.1f} GB of store "
            f"and {downloads / GB:.0f} GB to download.",
            f"Fitting takes {self.fitting_hours:.1f} hours of two cores, which "
            "stage=gpu leaves for a machine at home.",
            "A rate is `measured` on this model, `checked` by benchmarks/gpu_check.py, "
            "or `stated` under `costs` in params/, as those of the overheads are.",
        ]
        if costly := self.table.passes_hours.sum():
            lines.append(
                f"The lens, patching and attribution take {costly:.1f} hours, and "
                "study.passes=false drops them."
            )
        if downloads:
            lines.append(self._disk_note())
        for name, memory in self.table.groupby("model").memory_gb.max().items():
            memory = max(memory, self.planner.finetuning(str(name)).memory / GB)
            if memory > (have := costs.memory_gb * config.models[str(name)].gpus):
                lines.append(f"{name} needs {memory:.0f} GB and has {have:.0f}.")
        return lines

    def __str__(self) -> str:
        if self.table.empty:
            return "Nothing to run."
        tables = [_shown(self.table), "", _shown(self._subtotals()), *self._range()]
        return "\n".join([*tables, "", *self._notes()])
