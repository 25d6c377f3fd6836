"""How the templates write figures."""

from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from spikepod.display import (
    ago,
    balanced_text,
    held_out_text,
    listed_score,
    metric_name,
    score_text,
    size_text,
)
from spikepod.records import JobRecord, State
from spikepod.sweeps import table
from spikepod.sweeps.records import SweepRecord
from spikepod_api.dashboard.scatter import square

_STOPPING = {"pause": "pausing", "cancel": "cancelling", "preempt": "giving way"}


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    if seconds < 100:
        return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def _count(number: int, noun: str = "") -> str:
    ending = "" if number == 1 or not noun else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}".strip()


def _outcome(sweep: SweepRecord) -> tuple[str, str]:
    """A sweep's tone and word. Its own `state` is `finished` whatever became of its runs."""
    runs = sweep.runs
    if sweep.state == "running" and not (runs[State.RUNNING] or runs[State.QUEUED]):
        return "paused", "paused"
    if sweep.state != "finished":
        return sweep.state, sweep.state
    if runs[State.FAILED]:
        return ("warning", "partly failed") if runs[State.SUCCEEDED] else ("failed", "failed")
    return ("finished", "finished") if runs[State.SUCCEEDED] else ("cancelled", "no results")


def _share_done(job: JobRecord) -> float:
    return max(job.epoch / job.epochs, job.progress if job.activity == "training" else 0)


def _sparkline(points: list[tuple[int, float]], epochs: int) -> str:
    """Points for a polyline 100 wide and 24 high, for scores of 0 to 1. It grows with the job."""
    return " ".join(
        f"{100 * (e - 1) / max(epochs - 1, 1):.1f},{23 - 22 * max(a, 0):.1f}" for e, a in points
    )


def _sentence(text: str) -> str:
    """With a capital, unless it starts with the name of a key or a file."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def _code(text: str) -> Markup:
    """A message, escaped, with what it has between backticks set as code."""
    parts = enumerate(text.split("`") if text.count("`") % 2 == 0 else [text])
    return Markup().join(Markup("<code>%s</code>") % part if n % 2 else part for n, part in parts)


def _network(spec: dict[str, Any]) -> str:
    layers = spec["model"]["layers"]
    sizes = [str(layer.get("size") or _convolution(layer["conv"])) for layer in layers]
    kinds = dict.fromkeys(
        "recurrent " * (layer["recurrent"] != "none") + layer["neuron"] for layer in layers
    )
    shape = "-".join(sizes) if len(sizes) <= 4 else f"{len(sizes)} layers of"
    return f"{shape} {', '.join(kinds)}"


def _convolution(conv: dict[str, Any]) -> str:
    """As papers write it: 16C5 has 16 channels and a kernel of 5 × 5."""
    return f"{conv['channels']}C{'×'.join(map(str, dict.fromkeys(conv['kernel'])))}"


ALL: dict[str, Callable[..., Any]] = {
    "ago": ago,
    "balanced": balanced_text,
    "code": _code,
    "count": _count,
    "duration": _duration,
    "held_out": held_out_text,
    "listed_score": lambda score, metric: "–" if score is None else listed_score(score, metric),
    "metric_name": metric_name,
    "network": _network,
    "outcome": _outcome,
    "score": lambda score, metric: "–" if score is None else score_text(score, metric),
    "sentence": _sentence,
    "share_done": _share_done,
    "size": size_text,
    "sparkline": _sparkline,
    "spread": lambda spread, metric: table.spread_text(spread, metric) if spread else "–",
    "square": square,
    "status": lambda job: _STOPPING.get(job.stop_request, job.state),
}
