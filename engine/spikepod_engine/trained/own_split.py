"""What a run's files tell of the data that its model was trained and tested on."""

import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

import spikepod
from spikepod.errors import Conflict, InputError, NotFound
from spikepod.results import Summary
from spikepod.spec import JobSpec, load_spec
from spikepod.spec.data import BUILT_IN, names_a_path
from spikepod_engine.data import Progress, Samples
from spikepod_engine.data.sets import marks
from spikepod_engine.model.weights import FILE_NAME
from spikepod_engine.train.run_folder import RunFolder
from spikepod_engine.train.trainer import sets_for
from spikepod_engine.trained.running import Location


@dataclass(frozen=True)
class OwnSplit:
    """A finished run's spec, its `split.json`, and the checksum of its sets."""

    spec: JobSpec
    split: dict[str, Any]
    checksum: str

    @classmethod
    def of(cls, model: Location) -> Self | None:
        """None for a weights file that is not in its run's folder."""
        with suppress(OSError, ValueError, InputError, Conflict, NotFound):
            if isinstance(model, str) and model.startswith("job:"):
                with spikepod.Client() as client, tempfile.TemporaryDirectory() as folder:
                    run = RunFolder(Path(folder))
                    names = (file.name for file in (run.spec, run.split, run.summary))
                    return cls._read(client.job(model).download(folder, *names))
            path = Path(model).expanduser()
            return cls._read(path.parent if path.name == FILE_NAME else path)
        return None

    @classmethod
    def _read(cls, folder: Path) -> Self:
        run = RunFolder(folder)
        summary = Summary.model_validate_json(run.summary.read_bytes())
        return cls(load_spec(run.spec), json.loads(run.split.read_bytes()), summary.data_checksum)

    @property
    def held_out(self) -> list[str]:
        """The sets that it did not train on, the test set first."""
        return [role for role in ("test", "validation") if role in self.split]

    def trained_on(self, samples: Samples) -> int | None:
        """How many of these are training samples. None for a run that did not note them."""
        if (known := self.split.get("training_marks")) is None:
            return None
        return int(np.isin(samples.marks, marks.from_text(known)).sum())

    def samples(
        self, role: str, source: Location | None, targets: Location | None, progress: Progress
    ) -> Samples:
        """One of its sets, made again. `source` and `targets` say where its files are now."""
        if role not in ("train", *self.held_out):
            raise InputError(f"the run has no {role} set")
        moved = {"data.source": source, "data.targets": targets}

        def locate(key: str, named: str) -> str:
            place = moved.get(key) or named
            if key == "train.init" or place in BUILT_IN:
                return str(place)
            if isinstance(place, str) and not names_a_path(place):
                advice = "name your copy of it, with --split" if key in moved else "name that set"
                raise InputError(f"the run's {key} lives in the service: {advice}")
            if not (moved.get(key) or Path(place).exists()):
                raise InputError(
                    f"the run's {key} is no longer at {place}: name the recordings. Of data that "
                    "is given in Python, only a run with `out` keeps a copy"
                )
            return str(Path(place).expanduser().absolute())

        sets = sets_for(self.spec.map_inputs(locate), progress)
        if sets.checksum != self.checksum:
            raise InputError("these are not the samples that the run split")
        samples: Samples = getattr(sets, role)
        return samples
