"""Holds real IPUs to the reference: `python -m spikepod_engine.backends.ipu --partition NAME`."""

import os
import sys
from dataclasses import replace
from typing import Annotated

import typer

from spikepod.errors import SpikepodError
from spikepod.spec import Resources, Train
from spikepod_engine.backends import Outputs, State, Training
from spikepod_engine.backends.conformance import Case, find_fault, random_case, start_up_case
from spikepod_engine.backends.ipu import IpuBackend
from spikepod_engine.data.batch import Batch


class _EveryExecutable(IpuBackend):
    """Conformance always asks for rasters, but validation runs an executable that keeps none."""

    def forward(
        self,
        batch: Batch,
        training: Training | None = None,
        *,
        raster: bool = False,
        state: State | None = None,
    ) -> Outputs:
        recorded = super().forward(batch, training, raster=raster, state=state)
        return replace(super().forward(batch), raster=recorded.raster)


class _Unguarded(IpuBackend):
    """Runs the recipe that `ipu` refuses."""

    @classmethod
    def clips_decay(cls, train: Train) -> bool:
        return False


def drawn(seed: int, resources: Resources) -> Case:
    """A random case that `ipu` takes."""
    case = random_case(seed, resources, supports=IpuBackend.supports)
    return _with_recipe(case, clip=None) if IpuBackend.clips_decay(case.setup.train) else case


def _with_recipe(case: Case, **changes: object) -> Case:
    train = case.setup.train.model_copy(update=changes)
    return replace(case, setup=replace(case.setup, train=train))


def _try_refused_recipe() -> str:
    """The refusal rests on a reading of PopART's source, which only hardware can bear out."""
    case = _with_recipe(start_up_case(None), optimizer="adam", weight_decay=0.1, clip=0.05)
    fault = find_fault(_Unguarded, case)
    return f"refused, as it must be: {fault}" if fault else "refused, though this SDK agrees"


def check(
    partition: Annotated[str | None, typer.Option(help="The V-IPU partition.")] = None,
    cases: Annotated[int, typer.Option(min=1, help="Random networks for each size.")] = 4,
) -> None:
    """Build the kernels, and train small networks on 1, 2 and 4 IPUs, as far as there are any."""
    os.environ.update(IpuBackend.environment(partition))
    present = IpuBackend.count_devices(partition, None)
    sizes = [devices for devices in (1, 2, 4) if devices <= present]
    faults = 0
    for seed in range(cases * len(sizes)):
        resources = Resources(devices=sizes[seed // cases])
        fault = find_fault(_EveryExecutable, drawn(seed, resources))
        print(f"case {seed}, devices {resources.devices}: {fault or 'ok'}", flush=True)
        faults += fault is not None
    if faults:
        raise SpikepodError(f"{faults} of {cases * len(sizes)} cases disagree with the reference")
    print(f"adam with weight_decay and clip: {_try_refused_recipe()}")
    print(f"all {cases * len(sizes)} cases agree with the reference")


if __name__ == "__main__":
    try:
        app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
        app.command()(check)
        app()
    except SpikepodError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
