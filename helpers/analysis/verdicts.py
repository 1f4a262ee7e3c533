"""Turns a rule of `params/verdicts.yaml` and the evidence tables into a verdict."""

import math

import pandas as pd
from scipy.stats import norm
from scipy.stats import t as student

from helpers.probes.intervals import DETECTABLE
from helpers.settings import Check, Claim

MIN_SEEDS = 5
EVIDENCE = [
    "measure",
    "detail",
    "estimate",
    "low",
    "high",
    "seeds",
    "converged",
    "ridge",
    "detectable",
    "untestable",
]
# The first of these outcomes that any check has decides the verdict.
DECIDING = {"not testable": "not testable", "fails": "against"}


def _less(row: dict, other: dict) -> dict:
    """Subtract another model's measure, taking the two as independent.

    Two models that read the same problems err together, so this errs on the wide side.
    """
    estimate = row["estimate"] - other["estimate"]
    below = math.hypot(row["estimate"] - row["low"], other["high"] - other["estimate"])
    above = math.hypot(row["high"] - row["estimate"], other["estimate"] - other["low"])
    return {
        **row,
        "model": f"{row['model']} less {other['model']}",
        "estimate": estimate,
        "low": estimate - below,
        "high": estimate + above,
        "seeds": min(row["seeds"], other["seeds"]),
        "converged": min(row["converged"], other["converged"]),
        "untestable": row["untestable"] or other["untestable"],
        "ridge": row["ridge"] - other["ridge"],
        "detectable": math.hypot(row["detectable"], other["detectable"]),
    }


def over_seeds(rows: pd.DataFrame) -> dict:
    """Average models that differ only in their training seed.

    The seeds are a sample, and give a t interval. Three are too few to bootstrap. They
    all read the same problems, so the error from those does not shrink, and is added.
    """
    count = len(rows)
    between = student.ppf(0.975, count - 1) * rows.estimate.sem(skipna=False)
    half = math.hypot(between, (rows.high - rows.low).mean() / 2)
    mean = rows.estimate.mean()
    is_correlation = rows.measure.iloc[0].endswith(("_score", "_structure", "_signal"))
    bound = 1 if is_correlation else math.inf
    return {
        **rows.iloc[0],
        "model": f"the mean of {', '.join(rows.model)}",
        "estimate": mean,
        "low": max(mean - half, -bound),
        "high": min(mean + half, bound),
        "seeds": rows.seeds.min(),
        "converged": rows.converged.min(),
        "ridge": rows.ridge.mean(),
        "detectable": DETECTABLE * half,
        "untestable": rows.untestable.max(),
    }


def _rows(measured: pd.DataFrame, models: list[str]) -> list[dict]:
    """A row for each detail, of one model or over all the seeds of an arm."""
    own = measured[measured.model.isin(models)]
    if len(models) == 1:
        return own.to_dict("records")
    by_detail = [rows for _, rows in own.groupby("detail", sort=False)]
    return [over_seeds(rows) for rows in by_detail if len(rows) == len(models)]


def _outcome(check: Check, row: dict, widening: float) -> str:
    """How one interval stands. To fail, it must be outside even when it is widened."""
    floor = -math.inf if check.above is None else check.above
    ceiling = math.inf if check.below is None else check.below
    if row["untestable"]:
        return "not testable"
    if check.required:
        return "holds" if floor <= row["estimate"] <= ceiling else "not testable"
    if row["seeds"] < MIN_SEEDS:
        return f"fewer than {MIN_SEEDS} seeds"
    if row["converged"] < check.converged:
        return "not converged"
    if floor < row["low"] and row["high"] < ceiling:
        return "holds"
    widening = 1 if check.premise else widening
    low = row["estimate"] + widening * (row["low"] - row["estimate"])
    high = row["estimate"] + widening * (row["high"] - row["estimate"])
    if high < floor or low > ceiling:
        return "absent" if check.premise else "fails"
    return "unclear"


def _measured(check: Check, models: list[str], evidence: pd.DataFrame) -> list[dict]:
    """The rows of evidence for a check on one model or arm."""
    measured = evidence[evidence.measure == check.measure]
    rows = _rows(measured, models)
    if check.less:
        others = _rows(measured, check.subtracted)
        rows = [_less(a, b) for a in rows for b in others if a["detail"] == b["detail"]]
    return [
        {**row, "check": check, "models": models + check.subtracted} for row in rows
    ]


def _under_premises(rows: list[dict]) -> list[dict]:
    """Keep the rows about models that have what the claim is about.

    A model in which that is absent says nothing of the claim. One in which it is
    unclear cannot count against the claim.
    """
    premises = [row for row in rows if row["check"].premise]
    if not premises:
        return rows
    if all(row["outcome"] == "absent" for row in premises):
        return [{**row, "outcome": "not testable"} for row in premises]
    kept = []
    for row in rows:
        own = {p["outcome"] for p in premises if set(p["models"]) & set(row["models"])}
        if row["outcome"] == "fails" and "holds" not in own:
            row = {**row, "outcome": "unclear"}
        if own != {"absent"}:
            kept.append(row)
    return kept


def _numbers(rows: list[dict]) -> str:
    """Describe the first row that fails, or else the first that does not hold."""
    row = min(
        rows, key=lambda row: (row["outcome"] != "fails", row["outcome"] == "holds")
    )
    if row["untestable"]:
        return ""
    detail = f" ({row['detail']})" if row["detail"] else ""
    text = (
        f"{row['measure']}{detail} of {row['model']} is {row['estimate']:z.3f} "
        f"[{row['low']:z.3f}, {row['high']:z.3f}]: {row['outcome']}"
    )
    if row["outcome"] != "holds" and pd.notna(row["detectable"]):
        text += f"; an effect of {row['detectable']:.3f} was detectable"
    if row["outcome"] != "holds" and pd.notna(row["ridge"]):
        text += f"; ridge regression gives {row['ridge']:z.3f}"
    held = sum(row["outcome"] == "holds" for row in rows)
    return f"{text}; {held} of {len(rows)} checks hold"


def _reason(claim: Claim, rows: list[dict]) -> str:
    """Say in words why a claim is against or not testable."""
    if untestable := [row["untestable"] for row in rows if row["untestable"]]:
        return untestable[0]
    if unmet := [row["check"] for row in rows if row["outcome"] == "not testable"]:
        return unmet[0].otherwise
    controls_hold = {r["outcome"] for r in rows if r["check"].control} == {"holds"}
    others_fail = {r["outcome"] for r in rows if not r["check"].control} == {"fails"}
    if claim.nowhere and controls_hold and others_fail:
        return claim.nowhere
    failed = [row["check"].otherwise for row in rows if row["outcome"] == "fails"]
    return "; ".join(filter(None, dict.fromkeys(failed)))


def _judge(
    claim: Claim, checks: list[tuple[Check, list[str]]], evidence: pd.DataFrame
) -> dict[str, str]:
    """A claim is against if any check fails, and supported only if every one holds."""
    rows = []
    lacking = []
    chances = 0  # the intervals that could each say "against"
    for check, models in checks:
        found = _measured(check, models, evidence)
        rows += found
        if not (check.premise or check.required):
            chances += max(1, len(found))
        measured = set(evidence.model[evidence.measure == check.measure])
        lacking += [name for name in models + check.subtracted if name not in measured]
    widening = norm.isf(0.025 / max(1, chances)) / norm.isf(0.025)  # Bonferroni's
    for row in rows:
        row["outcome"] = _outcome(row["check"], row, widening)
    rows = _under_premises(rows)
    outcomes = {row["outcome"] for row in rows}
    verdict = "supported" if outcomes == {"holds"} and not lacking else "inconclusive"
    verdict = next((DECIDING[key] for key in DECIDING if key in outcomes), verdict)
    return {
        "verdict": verdict if rows else "not run",
        "reason": _reason(claim, rows),
        "numbers": _numbers(rows) if rows else "",
        "lacking": ", ".join(dict.fromkeys(lacking)),
    }


def _alone(
    claim: Claim, model: str, reasons: bool, evidence: pd.DataFrame
) -> dict[str, str]:
    """One model can refute a claim about a contrast, but shows only one side of it."""
    contrast = any(check.control for check in claim.checks)
    is_control = contrast and not reasons
    checks = [(check, [model]) for check in claim.checks if check.control == is_control]
    found = _judge(claim, checks, evidence)
    if contrast and found["verdict"] == "supported":
        found["verdict"] = "inconclusive"
    return found


def verdicts(
    claim: Claim, evidence: pd.DataFrame, reasons: dict[str, bool]
) -> dict[str, dict[str, str]]:
    """Judge a claim on the models that it names (`plan`), and on each other alone.

    A claim that subtracts one model from another says nothing of a model alone.

    Args:
        claim: The rule.
        evidence: `model` and the EVIDENCE columns.
        reasons: Whether each model that has results is a reasoning model.
    """
    evidence = evidence.reindex(columns=["model", *EVIDENCE])
    for name in "detail", "untestable":
        evidence[name] = evidence[name].astype(object).fillna("")
    planned = []
    for check in claim.checks:
        units = [check.models] if check.as_seeds else [[name] for name in check.models]
        planned += [(check, models) for models in units]
    found = {"plan": _judge(claim, planned, evidence)}
    if not any(check.less for check in claim.checks):
        for model in reasons:
            if model not in claim.models:
                found[model] = _alone(claim, model, reasons[model], evidence)
    return found
