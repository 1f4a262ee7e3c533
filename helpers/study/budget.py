"""Cuts a study, in the order that `params/` sets, until it meets a budget."""

from collections.abc import Iterator

from helpers.config import load_config
from helpers.settings import Config
from helpers.study.plan import Plan


def _judged(config: Config, notebooks: list[str]) -> set[str]:
    """The models that the rules of some notebooks name.

    A rule that a study with no traces can settle is no reason to pay for a model's.
    """
    claims = [c for c in config.verdicts.values() if c.notebook in notebooks]
    names = {claim.study for claim in claims}
    studies = {name: load_config([f"study={name}"]).study for name in names}
    claims = [claim for claim in claims if studies[claim.study].traces != 0]
    return {model for claim in claims for model in claim.models}


def _cuts(config: Config) -> Iterator[list[str]]:
    """The overrides of ever smaller plans.

    A model that only the rules of cut notebooks name is dropped with them, and so are
    its traces. The last plan is the study's `fallback`.
    """
    study = config.study
    fallback = [f"study={study.fallback}"] if study.fallback else []
    essential = set(load_config(fallback).models) if fallback else set(config.models)
    order = [(config.passes_cut_order, "")]  # the costly passes, which have no notebook
    for name in study.notebooks:
        place = config.notebooks[name].cut_order
        if place and name not in study.skip:
            order.append((place, name))

    skipped = list(study.skip)
    passes = study.passes
    for _, notebook in sorted(order):
        if notebook:
            skipped.append(notebook)
        else:
            passes = False
        cuts = [f"study.skip=[{','.join(skipped)}]", f"study.passes={passes}".lower()]
        running = list(dict.fromkeys(m for n, m in config.pairings if n not in skipped))
        remaining = [name for name in study.notebooks if name not in skipped]
        idle = _judged(config, skipped) - _judged(config, remaining) - essential
        kept = [model for model in running if model not in idle]
        if kept and kept != running:
            cuts.append(f"model={','.join(kept)}")
        yield cuts
    if fallback:
        yield fallback


def within_budget(config: Config) -> tuple[Plan, list[str]]:
    """The first plan that meets the budget, or the cheapest, and its overrides."""
    best: tuple[Plan, list[str]] = Plan(config), []
    if config.budget is not None and best[0].dollars > config.budget:
        for cuts in _cuts(config):
            plan = Plan(load_config([*config.overrides, *cuts]))
            if plan.dollars < best[0].dollars:
                best = plan, cuts
            if plan.dollars <= config.budget:
                break
    return best


def report(config: Config) -> str:
    """What `study plan` prints."""
    plan, cuts = within_budget(config)
    lines = [str(plan)]
    if cuts:
        quoted = " ".join(f"'{cut}'" for cut in cuts)
        lines.append(f"Cut for the budget. To run this plan, add: {quoted}")
    if config.budget is not None and plan.dollars > config.budget:
        lines.append(f"With every cut made, this is still over ${config.budget:,.0f}.")
    elif config.budget is not None:
        how = "With those cuts it" if cuts else "With no cut, it"
        lines.append(f"{how} fits the budget of ${config.budget:,.0f}.")
    return "\n".join(lines)
