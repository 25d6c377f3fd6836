"""The spec that a dataset's report suggests."""

from typing import Any

from spikepod.records import Dataset


def suggested_spec(dataset: Dataset) -> dict[str, Any]:
    """Its task and readout, and steps that suit it. Reports of 0.1.0 say nothing of targets."""
    report, spec = dataset.report, dict[str, Any]()
    targets = report.get("targets") or {}
    # One recording with no labels needs `data.targets`, and steps that cover it would be no use.
    is_bare = report["samples"] == report["unlabelled"] == 1
    steps = {} if is_bare else {k: v for k, v in (report["suggested"] or {}).items() if v}
    if targets.get("regression"):
        spec["task"] = "regression"
    spec["data"] = {"source": f"dataset:{dataset.name}", **steps}
    if targets.get("each_step"):
        spec["model"] = {"readout": {"reduce": "none"}}
    return spec
