"""`spikepod evaluate`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.table import Table
from rich.text import Text

import spikepod_engine
from spikepod.cli.options import AsJson
from spikepod.cli.output import cell, print_json, print_wide
from spikepod.display import console, percent, score_text, size_text
from spikepod.errors import InputError
from spikepod_engine.commands.trained import ModelName, ReadingOverrides, reading_of, reporting

if TYPE_CHECKING:
    from spikepod_engine.trained.efficiency import Efficiency
    from spikepod_engine.trained.energy import Energy
    from spikepod_engine.trained.evaluation import Evaluation, Fit, OutputFit, Score

_MOST_GROUPS = 50
_MOST_MISTAKES = 15
_PIPE_WIDTH = 200


def evaluate(
    model: ModelName,
    path: Annotated[
        str | None,
        typer.Argument(help="Labelled recordings. Default: those that the run held out."),
    ] = None,
    split: Annotated[
        Literal["train", "validation", "test", "all"] | None,
        typer.Option(help="The part to use. Default: test if there is one, else all."),
    ] = None,
    targets: Annotated[
        str | None, typer.Option(metavar="TABLE", help="A long recording's targets.")
    ] = None,
    batch_size: Annotated[int, typer.Option(help="No figure depends on it.")] = 64,
    weight_bits: Annotated[
        int | None, typer.Option(metavar="BITS", help="Round the weights to 2 to 16 bits first.")
    ] = None,
    energy_pj: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COSTS",
            help="Estimate energy, from picojoules an operation: ac=0.9,mac=4.6,neuron=2,spike=5.",
        ),
    ] = None,
    overrides: ReadingOverrides = None,
    as_json: AsJson = False,
) -> None:
    """Measure a model's accuracy and confusions, or R² and errors, and its efficiency."""
    with reporting() as progress:
        result = spikepod_engine.evaluate(
            model,
            path,
            split=split,
            targets=targets,
            batch_size=batch_size,
            weight_bits=weight_bits,
            energy_pj=_costs(",".join(energy_pj)) if energy_pj else None,
            progress=progress,
            **reading_of(overrides),
        )
    if as_json:
        print_json(result)
        return
    print_wide(_overview(result))
    print()
    if result.per_output:
        print_wide(_output_table(result.per_output))
    else:
        print_wide(_class_table(result))
        print()
        _print_confusion(result)
    for key, scores in result.per_group.items():
        print()
        if len(scores) <= _MOST_GROUPS:
            print_wide(_score_table(key, scores, result))
        else:
            print(f"{cell(key).plain}: {len(scores):,} groups, which --json lists")


def _costs(text: str) -> dict[str, float]:
    pairs = [pair.split("=") for pair in text.split(",")]
    try:
        costs = {operation.strip().lower(): float(cost) for operation, cost in pairs}
    except ValueError:
        raise InputError(
            f"--energy-pj takes numbers of picojoules, as in ac=0.9,mac=4.6, not {text!r:.80}"
        ) from None
    if len(costs) < len(pairs):
        raise InputError("--energy-pj names an operation twice")
    return costs


def _overview(result: "Evaluation") -> Table:
    costs, operations = result.efficiency, result.efficiency.synaptic_operations
    part = "" if result.split == "all" else f"{result.split} "
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    samples = f"{result.samples:,} {part}sample{'s' * (result.samples != 1)}"
    if result.correct is None:
        score = f"{score_text(result.r2, 'r2')} ({result.targets:,} targets in {samples})"
        table.add_row("R²", score, style="bold")
    else:
        of = f"{result.targets:,} steps in {samples}" if result.each_step else samples
        score = f"{percent(result.accuracy)} ({result.correct:,} of {of})"
        table.add_row("accuracy", score, style="bold")
        table.add_row("balanced accuracy", percent(result.balanced_accuracy))
        table.add_row("macro F1", percent(result.macro_f1))
    if result.own_split:
        table.add_row("split", "the run's own")
    elif result.training_samples:
        table.add_row("trained on", f"{result.training_samples:,} of these", style="yellow")
    table.add_row("activation sparsity", f"{costs.activation_sparsity:.2%}")
    table.add_row(
        "synaptic operations",
        f"{operations.effective_acs:,.0f} AC and {operations.effective_macs:,.0f} MAC a sample "
        f"(dense: {operations.dense:,})",
    )
    table.add_row("footprint", _footprint_text(costs))
    table.add_row("connection sparsity", f"{costs.connection_sparsity:.2%}")
    if costs.delay_slots:
        table.add_row("delay lines", f"{costs.delay_slots:,} slots for spikes under way")
    if costs.energy:
        table.add_row("energy", _energy_text(costs.energy))
    return table


def _footprint_text(costs: "Efficiency") -> str:
    whole, parameters = size_text(costs.footprint_bytes), f"{costs.parameters:,} parameters"
    if costs.packed_bytes == costs.footprint_bytes:
        return f"{whole} ({parameters})"
    return (
        f"{size_text(costs.packed_bytes)} at {costs.weight_bits} bits and a density of "
        f"{1 - costs.connection_sparsity:.2g} ({parameters}, {whole} as float32)"
    )


def _energy_text(energy: "Energy") -> str:
    parts = ", ".join(f"{name} {_joules(part)}" for name, part in energy.parts_pj.items())
    free = [name for name, count in energy.counts.items() if count and name not in energy.parts_pj]
    lacking = f"; no cost given for {', '.join(free)}" if free else ""
    return f"about {_joules(energy.total_pj)} a sample ({parts}{lacking})"


def _joules(picojoules: float) -> str:
    for prefix in "pnµm":
        if picojoules < 999.5:
            return f"{picojoules:.3g} {prefix}J"
        picojoules /= 1000
    return f"{picojoules:.3g} J"


def _counted(result: "Evaluation") -> Text:
    return cell("targets" if result.per_output else "steps" if result.each_step else "samples")


def _score_table(heading: str, scores: Mapping[str, "Score | Fit"], result: "Evaluation") -> Table:
    from spikepod_engine.trained.evaluation import Score

    table = _table(cell(heading), _counted(result), cell("R²" if result.per_output else "accuracy"))
    for name, score in scores.items():
        if isinstance(score, Score):
            table.add_row(cell(name), f"{score.samples:,}", percent(score.accuracy))
        else:
            table.add_row(cell(name), f"{score.targets:,}", score_text(score.r2, "r2"))
    return table


def _class_table(result: "Evaluation") -> Table:
    table = _table(cell("class"), _counted(result), *map(cell, ("accuracy", "precision", "F1")))
    for name, score in result.per_class.items():
        shares = map(percent, (score.accuracy, score.precision, score.f1))
        table.add_row(cell(name), f"{score.samples:,}", *shares)
    return table


def _output_table(fits: dict[str, "OutputFit"]) -> Table:
    table = _table(*map(cell, ("output", "targets", "R²", "RMSE", "MAE")))
    for name, fit in fits.items():
        errors = ("-" if error is None else f"{error:.4g}" for error in (fit.rmse, fit.mae))
        table.add_row(cell(name), f"{fit.targets:,}", score_text(fit.r2, "r2"), *errors)
    return table


def _print_confusion(result: "Evaluation") -> None:
    """The matrix or, if that would be too wide, its largest cells off the diagonal."""
    names, matrix = [cell(name) for name in result.classes], result.confusion
    corner, digits = cell("true \\ predicted"), len(str(max(map(max, matrix))))
    width = max(name.cell_len for name in (corner, *names))
    width += sum(max(name.cell_len, digits) + 2 for name in names)
    if width <= (console().width if console().is_terminal else _PIPE_WIDTH):
        table = _table(corner, *names)
        for name, row in zip(names, matrix, strict=True):
            table.add_row(name, *(Text(str(n)) if n else Text(".", "dim") for n in row))
    else:
        table = _table(cell("commonest mistakes"), _counted(result))
        mistakes = [
            (count, true, predicted)
            for true, row in enumerate(matrix)
            for predicted, count in enumerate(row)
            if count and true != predicted
        ]
        for count, true, predicted in sorted(mistakes, key=lambda m: -m[0])[:_MOST_MISTAKES]:
            table.add_row(names[true] + " taken for " + names[predicted], f"{count:,}")
    print_wide(table)


def _table(first: Text, *numbers: Text) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    table.add_column(first, overflow="fold")
    for heading in numbers:
        table.add_column(heading, justify="right")
    return table
