"""Turns the rules of `params/verdicts.yaml` and the evidence tables into verdicts."""

import math

import pandas as pd

from helpers.settings import Check, Claim

MIN_SEEDS = 5
EVIDENCE = ["measure", "detail", "estimate", "low", "high", "seeds", "converged"]


def _outcome(check: Check, row: dict) -> str:
    if row["seeds"] < MIN_SEEDS:
        return f"fewer than {MIN_SEEDS} seeds"
    if row["converged"] < check.converged:
        return "not converged"
    floor = -math.inf if check.above is None else check.above
    ceiling = math.inf if check.below is None else check.below
    if floor < row["low"] and row["high"] < ceiling:
        return "holds"
    return "fails" if row["high"] < floor or row["low"] > ceiling else "unclear"


def _judge(checks: list[tuple[Check, str]], evidence: pd.DataFrame) -> dict[str, str]:
    """Against if any check fails, and supported only if every one holds."""
    rows, lacking = [], []
    for check, model in checks:
        found = evidence[
            (evidence.model == model) & (evidence.measure == check.measure)
        ]
        rows += [r | {"outcome": _outcome(check, r)} for r in found.to_dict("records")]
        lacking += [model] * found.empty
    outcomes = {row["outcome"] for row in rows}
    if not rows:
        verdict = "not run"
    elif "fails" in outcomes:
        verdict = "against"
    else:
        verdict = (
            "supported" if outcomes == {"holds"} and not lacking else "inconclusive"
        )
    # The numbers shown are those of the first check with the deciding outcome.
    rows.sort(key=lambda row: (row["outcome"] != "fails", row["outcome"] == "holds"))
    numbers = ""
    if rows:
        first = rows[0]
        detail = (
            f" ({first['detail']})"
            if pd.notna(first["detail"]) and first["detail"]
            else ""
        )
        held = sum(row["outcome"] == "holds" for row in rows)
        numbers = (
            f"{first['measure']}{detail} of {first['model']} is "
            f"{first['estimate']:z.3f} [{first['low']:z.3f}, {first['high']:z.3f}]: "
            f"{first['outcome']}; {held} of {len(rows)} checks hold"
        )
    return {
        "verdict": verdict,
        "numbers": numbers,
        "lacking": ", ".join(dict.fromkeys(lacking)),
    }


def _alone(
    claim: Claim, model: str, reasons: bool, evidence: pd.DataFrame
) -> dict[str, str]:
    """One model can refute a claim about a contrast, but shows only one side of it."""
    contrast = any(check.control for check in claim.checks)
    checks = [c for c in claim.checks if c.control == (contrast and not reasons)]
    found = _judge([(check, model) for check in checks], evidence)
    if contrast and found["verdict"] == "supported":
        found["verdict"] = "inconclusive"
    return found


def verdicts(
    claim: Claim, evidence: pd.DataFrame, reasons: dict[str, bool]
) -> dict[str, dict[str, str]]:
    """Judge a claim on the models that it names (`plan`), and on each other alone.

    Args:
        claim: The rule.
        evidence: `model` and the EVIDENCE columns.
        reasons: Whether each model that has results is a reasoning model.
    """
    evidence = evidence.reindex(columns=["model", *EVIDENCE])
    planned = [(check, model) for check in claim.checks for model in check.models]
    found = {"plan": _judge(planned, evidence)}
    named = {model for _, model in planned}
    for model in reasons:
        if model not in named:
            found[model] = _alone(claim, model, reasons[model], evidence)
    return found
