"""The whole spec, and the rules that span its sections."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from spikepod.spec.data import Data
from spikepod.spec.model import Model
from spikepod.spec.resources import Resources
from spikepod.spec.section import Section, conflict
from spikepod.spec.training import Sparsity, Train

_LEAST_LR = 1e-20
INPUT_KEYS = (
    ("data", "source"),
    ("data", "targets"),
    ("data", "test"),
    ("data", "validation"),
    ("train", "init"),
)


class JobSpec(Section):
    """What to train, on what, and where. Only `data.source` is required."""

    version: Literal[1] = 1
    """The version of this format."""
    name: str | None = Field(None, max_length=200, coerce_numbers_to_str=True)
    """A label; it need not be unique."""
    tags: list[Annotated[str, Field(max_length=100, coerce_numbers_to_str=True)]] = Field(
        default_factory=list, max_length=50
    )
    """More labels."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the starting weights, the order of samples, dropout and augmentation."""
    task: Literal["classification", "regression"] = "classification"
    """Whether the targets are classes or numbers."""
    data: Data
    model: Model = Field(Model(), validate_default=True)
    sparsity: Sparsity = Sparsity()
    train: Train = Field(Train(), validate_default=True)
    resources: Resources = Resources()

    @field_validator("model")
    @classmethod
    def _choose_reduce(cls, model: Model, info: ValidationInfo) -> Model:
        data, readout = info.data.get("data"), model.readout
        if data and data.targets and "reduce" not in readout.model_fields_set:
            return model.model_copy(
                update={"readout": readout.model_copy(update={"reduce": "none"})}
            )
        return model

    @field_validator("train")
    @classmethod
    def _choose_loss(cls, train: Train, info: ValidationInfo) -> Train:
        if info.data.get("task") == "regression" and "loss" not in train.model_fields_set:
            return train.model_copy(update={"loss": "mse"})
        return train

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        readout = self.model.readout
        if readout.skip_steps >= self.data.steps:
            raise conflict(
                "model.readout.skip_steps", f"should be less than data.steps ({self.data.steps})"
            )
        if self.train.loss == "count_mse" and readout.kind != "spike_count":
            raise conflict("train.loss", "count_mse needs model.readout.kind: spike_count")
        if self.task == "regression" and self.train.loss != "mse":
            raise conflict("train.loss", f"task: regression takes mse, not {self.train.loss}")
        if self.task != "regression" and self.train.loss == "mse":
            raise conflict("train.loss", "mse needs task: regression")
        if readout.reduce == "none" and readout.kind != "leaky":
            raise conflict("model.readout.reduce", "none needs model.readout.kind: leaky")
        if self.data.targets and readout.reduce != "none":
            raise conflict(
                "model.readout.reduce", "data.targets needs none, an answer at every step"
            )
        if self.task != "regression" and not self.data.standardize_targets:
            raise conflict("data.standardize_targets", "is for task: regression")
        if readout.normalize and readout.beta == 1:
            raise conflict("model.readout.normalize", "with beta 1 it scales all input to zero")
        if self.model.layers[0].conv and self.sparsity.max_activity not in (None, 1):
            raise conflict("sparsity.max_activity", "a network with convolutions takes no cap")
        if self.model.learns_delays and self.train.delay_lr and self.train.lr < _LEAST_LR:
            raise conflict(
                "train.lr",
                f"should be at least {_LEAST_LR:g}, since learned delays follow its schedule. "
                "That leaves the weights as they are; train.delay_lr: 0 holds the delays too",
            )
        return self

    @model_validator(mode="after")
    def _check_recipe(self) -> Self:
        train, regression = self.train, self.task == "regression"
        if train.select not in (None, "loss") and (train.select == "r2") != regression:
            raise conflict("train.select", f"{train.select} is no score of task: {self.task}")
        if train.class_weights and regression:
            raise conflict("train.class_weights", "is for task: classification")
        if train.weight_bits and train.precision != "float32":
            raise conflict(
                "train.weight_bits", f"rounds the weights, as precision: {train.precision} does too"
            )
        for key in ("patience", "select"):
            if getattr(train, key) and not self.data.validation:
                raise conflict(f"train.{key}", "needs a validation set: set data.validation")
        return self

    @model_validator(mode="after")
    def _check_replicas(self) -> Self:
        replicas, samples = self.resources.replicas, self.train.batch_size
        if replicas > samples:
            raise conflict("resources.replicas", f"should be at most train.batch_size ({samples})")
        if replicas > 1 and self.resources.partition:
            raise conflict(
                "resources.partition", "is one worker, and so takes no resources.replicas"
            )
        return self

    def map_inputs(self, convert: Callable[[str, str], str]) -> Self:
        """A copy with each input replaced by `convert(key, value)`; a key is like "data.test"."""
        spec = self
        for section_name, key in INPUT_KEYS:
            section = getattr(spec, section_name)
            if isinstance(value := getattr(section, key), str):
                section = section.model_copy(update={key: convert(f"{section_name}.{key}", value)})
                spec = spec.model_copy(update={section_name: section})
        return spec
