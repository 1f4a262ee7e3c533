"""`study run`: the checks, then the model passes, then the notebooks."""

import os

from helpers.config.overrides import recorded
from helpers.errors import StudyError, WouldWaste
from helpers.jobs.entries import ModelStore
from helpers.jobs.needs import needs
from helpers.jobs.runner import not_stored
from helpers.layout import MAIN
from helpers.models.checkpoints import Unavailable
from helpers.models.model import Model
from helpers.progress import LOG, Progress, say
from helpers.results.tables import Results
from helpers.results.variants import as_variant, replaced, with_variant
from helpers.settings import Config
from helpers.study.costs import Planner
from helpers.study.heartbeat import reporting
from helpers.study.notebooks import gathering, run_notebooks
from helpers.study.preflight import check_disk, check_model, check_problems
from helpers.study.status import health_table, remember
from helpers.study.workers import run_passes


def _check_request(config: Config) -> None:
    if config.budget is not None:
        raise StudyError("budget= is for `study plan`, which prints the cuts to pass.")
    if len(config.asked_studies) > 1:
        raise StudyError("Run one study at a time. study=a,b is for `study paper`.")
    if not config.pairings and not (config.only_notebook and gathering(config)):
        raise StudyError("These settings leave no notebook to run.")


def _make_passes(
    config: Config, progress: Progress
) -> tuple[dict[str, ModelStore], dict[str, str]]:
    """Make what is missing. Return the usable models, and the cause of each failure."""
    progress.begin("checking the tasks and models")
    selections = check_problems(config)
    usable = {}
    causes = {}
    unfinished = []
    for name in dict.fromkeys(model for _, model in config.pairings):
        stored = ModelStore(Model(config, name), selections)
        try:
            if check_model(stored):
                unfinished.append(name)
            usable[name] = stored
        except WouldWaste:
            raise
        except StudyError as error:
            if stored.model.settings.optional and isinstance(error, Unavailable):
                say(f"Going on without the optional {name}. {error}")
            else:
                causes[name] = str(error)
    if unfinished:
        for name, cause in causes.items():
            say(f"Going on without {name}. {cause}")
        check_disk(config, unfinished)
        progress.begin("waiting for the models")
        causes.update(run_passes(config, [usable[name] for name in unfinished]))
        if len(health := health_table(Planner(config, selections), unfinished)):
            say(health.to_string(index=False))
    return usable, causes


def _run(config: Config, progress: Progress) -> list[str]:
    usable, causes = _make_passes(config, progress)

    # A notebook runs if all that it reads is whole, whatever else has failed.
    ready = []
    blocked: dict[str, list[str]] = {}
    for notebook, name in config.pairings:
        if name in usable:
            left = list(filter(usable[name].share_left, needs(config, notebook, name)))
            if not left:
                ready.append((notebook, name))
                continue
            if not config.part.computes:
                causes.setdefault(name, not_stored(left[0]))
        if name in causes:
            blocked.setdefault(name, []).append(notebook)
    failures = [
        f"{', '.join(notebooks)} failed for {name}: {causes[name]}"
        for name, notebooks in blocked.items()
    ]
    if config.part.runs_notebooks and (ready or not config.pairings):
        before = replaced(config.layout)
        failures += run_notebooks(config, ready, progress)
        if copies := replaced(config.layout) - before:
            say(
                f"The tables of {len(copies)} earlier results have changed. The old "
                f"ones are kept in {config.layout.replaced}."
            )
    return failures


def _say_verdicts(config: Config) -> None:
    """Print each claim's verdict, if the study has evidence on any."""
    results = Results([config.layout.results], config.rehearse)
    own = {
        n: c for n, c in config.verdicts.items() if set(c.models) & set(config.models)
    }
    planned = results.verdicts(own).query("scope == 'plan'")
    if (planned.verdict == "not run").all():
        return
    lines = ["", "Verdicts on the planned models:"]
    if config.rehearse:
        lines = [
            "",
            "Verdicts on random weights, which say nothing of the real models:",
        ]
    for row in planned.itertuples():
        why = row.reason or row.numbers.partition(";")[0]
        why = why or f"it needs study={config.verdicts[row.claim].study}"
        lines.append(f"  {row.claim:<18}{row.verdict:<14}{why}")
    say("\n".join(lines))


def run_study(config: Config) -> list[str]:
    """Run all that is missing, and return one line for each failure."""
    _check_request(config)
    if config.rehearse:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    remember(config)
    config, notice = with_variant(config)
    if config.variant is None:  # settled here, so that all the notebooks agree
        config = as_variant(config, MAIN)
    fits = config.part.runs_notebooks
    with reporting(config.layout, "run") as progress:
        LOG.info(" ".join(["study run", *recorded(config.overrides, config.project)]))
        try:
            failures = _run(config, progress)
        except StudyError as error:
            LOG.info(error)
            raise
        for failure in failures:
            LOG.info(failure)
        if fits:
            _say_verdicts(config)
        if notice and fits:
            say(notice)
        if not failures and fits:
            say(f"Tables and executed notebooks are in {config.layout.results}")
        elif not failures:
            say(f"The store is in {config.store}")
    return failures
