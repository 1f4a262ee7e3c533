"""The evidence of fine-tuned models, gathered by how they were trained."""

import pandas as pd

from helpers.analysis.verdicts import EVIDENCE, over_seeds
from helpers.paper.findings import Findings

# By the reply that an arm was trained on, in the order shown.
ARMS = {
    "reasoning": "Reasoning",
    "answer": "Answer only",
    "filler": "Filler",
    None: "Base",
}


def with_arms(study: Findings, name: str, notebook: str) -> pd.DataFrame:
    """Read a notebook's table, and give each model's rows its `arm`."""
    arms = {}
    for manifest in study.results.manifests.values():
        finetune = manifest.settings["model"].get("finetune") or {}
        arms[manifest.model] = ARMS[finetune.get("reply")]
    table = study.read(name, notebook=notebook)
    order = list(ARMS.values())
    table = table.assign(arm=table.model.map(arms))
    return table.sort_values("arm", key=lambda arm: arm.map(order.index), kind="stable")


def model_evidence(study: Findings, notebook: str) -> pd.DataFrame:
    """Each model's measures, with a `detail` joined to its measure's name."""
    table = with_arms(study, "evidence", notebook)
    table = table.reindex(columns=["model", "label", "arm", *EVIDENCE])
    for name in "detail", "untestable":
        table[name] = table[name].astype(object).fillna("")
    return table.assign(measure=(table.measure + " " + table.detail).str.strip())


def arm_evidence(study: Findings, notebook: str) -> pd.DataFrame:
    """Average each measure over an arm's training seeds, as the rules do.

    Returns:
        `estimate`, `low`, `high` and the number of `models`, by (arm, measure).
    """
    evidence = model_evidence(study, notebook)
    rows = []
    for _, own in evidence.groupby(["arm", "measure"], sort=False):
        row = over_seeds(own) if len(own) > 1 else own.iloc[0].to_dict()
        rows.append({**row, "models": len(own)})
    return pd.DataFrame(rows).set_index(["arm", "measure"])
