"""The training loop, the same for every back end and with or without the service."""

import json
import math
import platform
import time
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from spikepod.display import describe_epoch
from spikepod.errors import InputError, SpikepodError
from spikepod.pictures import Picture
from spikepod.results import BALANCED_SCORES, MAX_HELD_OUT, EpochMetrics, Summary
from spikepod.spec import JobSpec, dump_spec
from spikepod_engine import data
from spikepod_engine.backends import (
    Backend,
    Outputs,
    Plan,
    Setup,
    Training,
    least_setup,
    plan,
    plan_setup,
    resolve,
)
from spikepod_engine.data.batch import Batch
from spikepod_engine.model.connectivity import count_synapses
from spikepod_engine.model.graph import Tensors
from spikepod_engine.model.network import Network
from spikepod_engine.model.weights import TrainedModel, check_senders
from spikepod_engine.replicas import rendezvous
from spikepod_engine.replicas.launcher import Launcher, LocalLauncher
from spikepod_engine.system import machine
from spikepod_engine.system.files import write_atomically
from spikepod_engine.train import diagnosis, pruning, run_folder, tensorboard
from spikepod_engine.train.checkpoint import Checkpoint, RunState
from spikepod_engine.train.class_weights import class_weights
from spikepod_engine.train.confusion import ClassCounts
from spikepod_engine.train.feeder import Feeder
from spikepod_engine.train.fine_tuning import start_weights
from spikepod_engine.train.pictures import PictureMaker, Split
from spikepod_engine.train.report_file import ReportFile
from spikepod_engine.train.schedule import Schedule
from spikepod_engine.train.tally import Guesses, Tally, evaluate


class Observer:
    """Follows a run, and may stop it. Every method does nothing unless overridden."""

    wants_pictures = False

    def progress(self, label: str, done: int, total: int) -> None:
        """Data conversion, and then, labelled "training", the batches of the whole run."""

    def planned(self, plan: Plan) -> None:
        """The data's sizes are known, and nothing has been allocated yet."""

    def message(self, text: str) -> None:
        """A line for the log. Epochs and warnings come this way too."""

    def epoch(self, metrics: EpochMetrics) -> None:
        """An epoch has ended. After a resume, those past the checkpoint come again."""

    def picture(self, picture: Picture) -> None:
        """A raster, or the errors on a set. None is made unless `wants_pictures` is set."""

    def checkpoint(self, path: Path, epoch: int) -> None:
        """The checkpoint has been replaced by one that holds `epoch` whole epochs."""

    def should_finish(self) -> bool:
        """Asked after each epoch. If so, the run ends as if that had been its last."""
        return False

    def should_stop(self) -> bool:
        """Asked between batches."""
        return False


def train(
    spec: JobSpec,
    out: Path,
    observer: Observer,
    *,
    resume: bool = False,
    checkpoint_seconds: float = 60,
    launcher: Launcher | None = None,
) -> Summary | None:
    """Train, writing the run's files to `out`. If the observer stops it, checkpoint and give None.

    With `resume`, go on from the checkpoint in `out`, if there is one. Any replicas run on this
    machine, unless `launcher` starts them elsewhere.
    """
    plan(spec)
    resolve(least_setup(spec)).require_device()
    if spec.train.tensorboard:
        tensorboard.require()
    if spec.resources.replicas > 1:
        rendezvous.require()
    with run_folder.claim(out, resume=resume) as folder:
        sets = sets_for(spec, observer.progress)
        spec = spec.model_copy(update={"data": sets.resolved})
        saved = Checkpoint.load(folder.checkpoint) if folder.checkpoint.exists() else None
        setup = replace(setup_for(spec, sets), tuning=saved.state.tuning if saved else {})
        observer.planned(plan_setup(setup))
        check_memory(setup)
        with _open_backend(setup, network_for(spec, sets), launcher) as backend:
            run = _Run(spec, sets, backend, folder, observer)
            run.begin(saved)
            del saved
            return run.finish() if run.train(checkpoint_seconds) else None


def _open_backend(
    setup: Setup, network: Network, launcher: Launcher | None
) -> AbstractContextManager[Backend]:
    if setup.resources.replicas == 1:
        return resolve(setup)(setup)
    from spikepod_engine.replicas.leader import replicated

    return replicated(setup, network, launcher or LocalLauncher())


def sets_for(spec: JobSpec, progress: data.Progress) -> data.TrainingData:
    """The sets that `spec` trains on, with the kind of targets that it asks for."""
    return data.prepare(spec.data, progress, spec.sparsity.max_inputs, data.Question.of(spec))


def network_for(spec: JobSpec, sets: data.TrainingData) -> Network:
    """The network that `spec` trains on these sets."""
    return Network.from_spec(spec, inputs=sets.encoding.input_shape, classes=len(sets.classes))


def setup_for(spec: JobSpec, sets: data.TrainingData) -> Setup:
    """What a back end needs to know to train `spec` on these sets."""
    if sets.validation is None and (spec.train.patience or spec.train.select):
        key = "patience" if spec.train.patience else "select"
        raise InputError(f"train.{key}: needs a validation set, and no sample can be spared")
    present = [s for s in (sets.train, sets.validation, sets.test) if s is not None]
    return Setup.for_job(
        spec,
        network_for(spec, sets),
        busiest_step=max(s.busiest_step for s in present),
        mapped_bytes=sum(s.mapped_bytes for s in present),
        usual_step=sets.train.usual_step,
        carries_state=sets.encoding.long_recordings,
        class_weights=class_weights(spec.train, sets),
    )


def check_memory(setup: Setup, extra_bytes: int = 0) -> None:
    """Refuse a job that its back end cannot run, or that this machine cannot hold."""
    needed, present = plan_setup(setup).least_bytes + extra_bytes, machine.memory_bytes()
    if needed > present:
        raise InputError(
            f"training {setup.graph.parameters:,} parameters needs about {needed / 2**30:.1f} GiB"
            f" of memory, and this machine has {present / 2**30:.1f}: shrink model.layers, "
            "train.batch_size or data.steps, or raise data.pool"
        )


def _balanced(split: str, counts: ClassCounts | None) -> dict[str, Any]:
    return {f"{split}_{name}": getattr(counts, name) for name in BALANCED_SCORES if counts}


class _Run:
    def __init__(
        self,
        spec: JobSpec,
        sets: data.TrainingData,
        backend: Backend,
        folder: run_folder.RunFolder,
        observer: Observer,
    ) -> None:
        self.spec, self.sets, self.backend = spec, sets, backend
        self.folder, self.observer = folder, observer
        self.setup = backend.setup
        self.schedule = Schedule(spec, len(sets.train))
        self.feeder = Feeder(spec, sets, self.schedule, self.setup.busiest_step)
        self.state = RunState(spec=spec, data_checksum=sets.checksum)
        self.best: Tensors = {}
        self._overflows = 0  # of the gradient, in a row
        self.pictures = (
            PictureMaker(backend, sets, observer.picture) if observer.wants_pictures else None
        )

    def begin(self, saved: Checkpoint | None) -> None:
        """Load the checkpoint or the starting weights, and write the files that are known now."""
        self.observer.message(self._description())
        if self.sets.account:
            self.observer.message(f"read as {self.sets.account}")
        if saved:
            self._restore(saved)
        else:
            self._initialise()
        self.state.tuning |= self.backend.tuning()
        self.folder.restart_metrics(self.state.history)
        if self.spec.train.tensorboard:
            tensorboard.restart(self.folder.events, self.state.history)
        write_atomically(self.folder.spec, dump_spec(self.spec))
        write_atomically(self.folder.split, json.dumps(self.sets.split))
        self._warn(*((text, text) for text in self.sets.warnings))
        self._warn(*diagnosis.check_neurons(self.spec.model))

    def _description(self) -> str:
        graph, sets = self.setup.graph, self.sets
        parts = {"training": sets.train, "validation": sets.validation, "test": sets.test}
        held = {name: samples for name, samples in parts.items() if samples is not None}
        counts = ", ".join(f"{len(samples):,} {name}" for name, samples in held.items())
        counts += f" samples of {'up to ' * sets.encoding.variable_length}{self.setup.steps} steps"
        if sets.encoding.long_recordings:
            counts = f"{len(held.pop('training')):,} training windows of {self.setup.steps} steps"
            counts += "".join(f", {s.lengths.sum():,} {name} steps" for name, s in held.items())
        replicas = self.spec.resources.replicas
        frozen = sum(param.size for param in graph.params.values() if param.frozen)
        return (
            f"network {graph.outline}, {graph.parameters:,} parameters"
            f"{f' ({frozen:,} frozen)' if frozen else ''}, on "
            f"{self.backend.name}{f' with {replicas} replicas' * (replicas > 1)}; {counts}"
        )

    def _restore(self, saved: Checkpoint) -> None:
        saved.state.check_matches(self.spec, self.sets.checksum)
        for weights in (saved.weights, saved.best):
            check_senders(weights, self.setup.graph, str(self.folder.checkpoint))
        self.state, self.best = saved.state, saved.best
        self.state.spec = self.spec
        self.backend.load(saved.weights, saved.moments)
        for last in self.state.history[-1:]:
            self.backend.expect_activity(last.firing_rate, last.listed_rate)
        self.observer.message(
            f"resuming after {len(self.state.history)} epochs and {self.state.batch} batches"
        )

    def _initialise(self) -> None:
        sets, batch = self.sets, self.sets.train.batch(self.schedule.scaling_samples())
        start = start_weights(self.setup, self.spec.seed, batch, sets.encoding, sets.legend)
        self._warn(*start.warnings)
        length = float(batch.own_lengths.mean())
        self._warn(*diagnosis.check_delays(self.setup.graph, start.weights, length))
        self.backend.load(start.weights, {})
        if self.spec.train.init and pruning.is_pruned(self.setup.graph, start.weights):
            self.state.pruning_rounds = pruning.rounds_in_all(self.setup.graph)
        if self.pictures:
            self.pictures.after_epoch(0, [])

    def train(self, checkpoint_seconds: float) -> bool:
        """Run the remaining batches. False if stopped before the end."""
        state = self.state
        saved_at = time.monotonic()
        for epoch in range(len(state.history), self.spec.train.epochs):
            if (patience := self.spec.train.patience) and epoch - state.best_epoch >= patience:
                self.observer.message(f"stopping: no better epoch since epoch {state.best_epoch}")
                break
            while state.batch < self.schedule.batches:
                stop = self.observer.should_stop()
                if stop or time.monotonic() - saved_at >= checkpoint_seconds:
                    self._save_checkpoint()
                    saved_at = time.monotonic()
                if stop:
                    return False
                self._update(epoch * self.schedule.batches + state.batch)
            self._end_epoch()
            if self.observer.should_finish():
                break
        self._save_checkpoint()
        return True

    def _update(self, update: int) -> None:
        """Take that step, and as many more of the epoch's as the back end likes to have at once."""
        started, schedule = time.perf_counter(), self.schedule
        most = 1 if self._still_prunes else min(self.backend.steps_at_once(), self.feeder.room)
        updates = range(update, update + min(most, schedule.batches - self.state.batch))
        work = [
            (
                self.feeder.take(n),
                Training(schedule.grad_threshold(n), self.feeder.seeds(n)[0]),
                schedule.lr(n),
            )
            for n in updates
        ]
        self._prune((update + 1) / schedule.updates)
        self.backend.during_next_step(partial(self.feeder.prepare, updates.stop))
        for n, (batch, *_), outputs in zip(updates, work, self.backend.steps(work), strict=True):
            self._record(n, batch, outputs)
        self.observer.progress("training", updates.stop, schedule.updates)
        self.state.tally.seconds += time.perf_counter() - started

    def _record(self, update: int, batch: Batch, outputs: Outputs) -> None:
        tally = self.state.tally
        tally.add(self.setup, batch, outputs)
        self._check_finite("loss", tally.loss_sum, update + 1)
        self._check_gradient(outputs.gradient_norm or 0, update + 1)
        if update == 0:
            self._warn(*diagnosis.check_first_batch(outputs.fired))
        self.state.batch += 1

    def _prune(self, done: float) -> None:
        """As far as is due after that share of the run."""
        if (due := pruning.rounds_due(self.setup.graph, done)) > self.state.pruning_rounds:
            pruning.prune_to_round(self.backend, due)
            self.state.pruning_rounds = due

    @property
    def _still_prunes(self) -> bool:
        return self.state.pruning_rounds < pruning.rounds_in_all(self.setup.graph)

    def _finish_pruning(self, last: EpochMetrics) -> EpochMetrics:
        """For a run that ends early. Gives its last epoch with the scores of the pruned weights."""
        self._warn(pruning.ENDED_EARLY)
        self._prune(1)
        if self.sets.validation is None:
            return last
        guesses = Guesses()
        score = self._score(evaluate(self.backend, self.sets.validation, guesses))
        return last.model_copy(
            update=self._scores(val=score) | _balanced("val", self._counts(guesses))
        )

    def _check_gradient(self, norm: float, update: int) -> None:
        """A clip has taken an overflow as zero, which a run survives if it is rare."""
        self._overflows = 0 if math.isfinite(norm) else self._overflows + 1
        if not self.spec.train.clip or self._overflows == diagnosis.MOST_OVERFLOWS:
            self._check_finite("gradient", norm, update)
        if self._overflows:
            self._warn(diagnosis.overflowed(update))

    def _check_finite(self, what: str, value: float, update: int) -> None:
        if not math.isfinite(value):
            epoch, batch = divmod(update - 1, self.schedule.batches)
            clip = "" if self.spec.train.clip else ", or set train.clip"
            advice = f"lower train.lr{clip}"
            if what == "gradient":  # it overflowed on its way back through time, before any clip
                advice = f"raise model.surrogate.slope, lower data.steps, or {advice}"
            raise SpikepodError(
                f"the {what} is no longer finite at update {update} (epoch {epoch + 1}, batch "
                f"{batch + 1}): {advice}"
            )

    def _end_epoch(self) -> None:
        state, tally, started = self.state, self.state.tally, time.perf_counter()
        epoch = len(state.history) + 1
        validation, guesses = None, Guesses()
        balances = self.spec.train.select in BALANCED_SCORES or bool(self.setup.class_weights)
        if self.sets.validation is not None:
            kept = guesses if self.pictures or balances else None
            validation = evaluate(self.backend, self.sets.validation, kept)
            self._check_finite("validation loss", validation.loss, epoch * self.schedule.batches)
        seconds = tally.seconds + time.perf_counter() - started
        metrics = EpochMetrics(
            epoch=epoch,
            train_loss=tally.loss,
            val_loss=validation.loss if validation else None,
            seconds=seconds,
            samples_per_s=tally.samples / seconds,
            firing_rate=tally.rates(self.setup, tally.fired),
            listed_rate=tally.rates(self.setup, tally.listed),
            dropped_spikes=tally.dropped,
            **self._scores(train=tally.score(self.setup), val=self._score(validation)),
            **_balanced("val", self._counts(guesses) if balances else None),
        )
        if validation is None or self._still_prunes:
            state.best_epoch = epoch
        elif not self.best or self._rank(metrics) > self._rank(state.history[state.best_epoch - 1]):
            state.best_epoch, self.best = epoch, self.backend.weights()
        state.history.append(metrics)
        self.backend.expect_activity(metrics.firing_rate, metrics.listed_rate)
        state.batch, state.tally = 0, Tally()
        self.folder.add_metrics(metrics)
        if self.spec.train.tensorboard:
            tensorboard.add(self.folder.events, metrics)
        if self.pictures:
            self.pictures.after_epoch(epoch, guesses)
        self.observer.epoch(metrics)
        self.observer.message(describe_epoch(metrics, self.spec.train.epochs))
        self._warn(*diagnosis.check_epoch(self.setup, tally, epoch))

    def _score(self, tally: Tally | None) -> float | None:
        return tally.score(self.setup) if tally else None

    def _scores(self, **by_split: float | None) -> dict[str, Any]:
        """Under the names that this run's metrics give them, such as `val_r2`."""
        return {f"{split}_{self.setup.objective.metric}": x for split, x in by_split.items()}

    def _counts(self, guesses: Guesses) -> ClassCounts | None:
        if not guesses or self.spec.task == "regression":
            return None
        labels, predicted = np.concatenate(guesses, axis=1)
        return ClassCounts.of(labels, predicted, len(self.sets.classes))

    def _rank(self, metrics: EpochMetrics) -> tuple[float, float]:
        """The highest score wins, and among equals the lowest loss."""
        select = self.spec.train.select or metrics.metric
        return 0 if select == "loss" else metrics[f"val_{select}"], -metrics["val_loss"]

    def _warn(self, *findings: diagnosis.Finding) -> None:
        for subject, text in findings:
            if subject not in self.state.warnings:
                self.state.warnings[subject] = text
                self.observer.message(f"warning: {text}")

    def _save_checkpoint(self) -> None:
        saved = Checkpoint(self.state, self.backend.weights(), self.backend.moments(), self.best)
        saved.save(self.folder.checkpoint)
        self.observer.checkpoint(self.folder.checkpoint, len(self.state.history))

    def finish(self) -> Summary:
        """Test the best epoch's weights, and write the model and the summary."""
        state, sets = self.state, self.sets
        best = state.history[state.best_epoch - 1]
        if self._still_prunes:
            best = self._finish_pruning(best)
        weights = self.best or self.backend.weights()
        if not all(np.isfinite(tensor).all() for tensor in weights.values()):
            self._check_finite("model", math.nan, self.schedule.updates)
        test, guesses = None, Guesses()
        if sets.test is not None:
            self.backend.load(weights, {})
            test = evaluate(self.backend, sets.test, guesses)
            self._check_finite("test loss", test.loss, self.schedule.updates)
        elif sets.validation is not None:
            self.backend.load(weights, {})
            evaluate(self.backend, sets.validation, guesses)
        split: Split = "test" if test else "validation"
        if self.pictures:
            self.pictures.errors(state.best_epoch, split, guesses)
        if counts := self._counts(guesses):
            self._warn(*diagnosis.check_answers(sets, split, counts))
        balanced = {f"val_{name}": best[f"val_{name}"] for name in BALANCED_SCORES}
        model = TrainedModel(
            network_for(self.spec, sets), weights, sets.encoding, sets.classes, sets.legend.scaling
        )
        summary = Summary(
            backend=self.backend.name,
            epochs=len(state.history),
            best_epoch=state.best_epoch,
            metric=self.setup.objective.metric,
            test_loss=test.loss if test else None,
            firing_rate=best.firing_rate,
            seconds=sum(metrics.seconds for metrics in state.history),
            warnings=list(state.warnings.values()),
            device=self.backend.facts(),
            versions={
                "spikepod": version("spikepod"),
                "python": platform.python_version(),
                "numpy": np.__version__,
            },
            data_checksum=sets.checksum,
            delays=self.setup.graph.count_delays(weights),
            synapses=count_synapses(model.graph, model.rounded().weights),
            held_out={
                role: {key: names[:MAX_HELD_OUT] for key, names in groups.items()}
                for role, groups in sets.split["held_out"].items()
            },
            **self._scores(val=best.val_score, test=self._score(test)),
            **balanced | _balanced("test" if test else "val", counts),
        )
        model.save(self.folder.model)
        write_atomically(self.folder.report, ReportFile.of(sets, guesses).model_dump_json())
        write_atomically(self.folder.summary, summary.model_dump_json(indent=2) + "\n")
        return summary
