"""How jobs and sweeps look in a notebook. Users' text is escaped; the notebook does the styling."""

from collections.abc import Iterable, Sequence
from html import escape

from spikepod.display import metric_name, percent, score_text
from spikepod.records import JobRecord
from spikepod.sweeps import table
from spikepod.sweeps.records import SweepReport


def job_html(job: JobRecord, url: str) -> str:
    """A job's state and results, under a link to its page."""
    facts = [("state", job.state.value), ("epoch", f"{job.epoch} of {job.epochs}")]
    score = metric_name(job.metric)
    validation = f"validation {score}", score_text(job.val_score, job.metric)
    if summary := job.summary:
        facts += [
            (f"test {score}", score_text(job.test_score, job.metric)),
            validation,
            ("best epoch", str(summary.best_epoch)),
            ("firing rates", " ".join(map(percent, summary.firing_rate))),
            ("training time", f"{summary.seconds:.1f} s on {summary.backend}"),
            *(("warning", warning) for warning in summary.warnings),
        ]
    elif job.latest:
        facts += [("training loss", f"{job.latest.train_loss:.4f}"), validation]
    facts += [(k, text) for k, text in (("waiting", job.waiting), ("error", job.error)) if text]
    rows = (f"<tr><th>{name}</th>{_cells('td', [text])}</tr>" for name, text in facts)
    return _table(f"{url}/jobs/{job.id}", f"Job {job.id} {job.name or ''}", rows)


def sweep_html(sweep: SweepReport, url: str) -> str:
    """A sweep's table, under a link to its page."""
    headings, rows = table.text_rows(sweep)
    lines = [_cells("th", headings), *(_cells("td", row) for row in rows)]
    title = f"Sweep {sweep.id} {sweep.name or ''} ({sweep.state})"
    return _table(f"{url}/sweeps/{sweep.id}", title, (f"<tr>{line}</tr>" for line in lines))


def _cells(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _table(link: str, title: str, rows: Iterable[str]) -> str:
    caption = f'<a href="{escape(link)}" target="_blank">{escape(title.strip())}</a>'
    # These classes keep MathJax from reading dollar signs in a name as a formula.
    start = '<table class="tex2jax_ignore mathjax_ignore">'
    return f"{start}<caption>{caption}</caption>{''.join(rows)}</table>"
