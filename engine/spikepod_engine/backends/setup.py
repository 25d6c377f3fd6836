"""What stays fixed while a back end lives."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from spikepod.spec import JobSpec, Resources, Sparsity, Train
from spikepod_engine.model.freezing import frozen
from spikepod_engine.model.graph import Feature, Graph
from spikepod_engine.model.network import Network
from spikepod_engine.train.objectives import OBJECTIVES, Objective

OWN_LENGTHS = Feature("variable_length", "data.variable_length")
CARRIED_STATE = Feature("streams", "data.targets")
REPLICAS = Feature("replicas", "resources.replicas")


@dataclass(frozen=True)
class Setup:
    """A graph, the recipe that trains it, and what is known of the batches to come."""

    graph: Graph
    steps: int  # the most that a training batch has
    train: Train = field(default_factory=Train)
    resources: Resources = field(default_factory=Resources)
    own_lengths: bool = False  # whether batches may bring `lengths`
    carries_state: bool = False  # whether a pass may go on from another's state
    busiest_step: int | None = None  # the most entries in any input row; None if unknown
    usual_step: float = 1  # and their mean
    mapped_bytes: int = 0  # of the cache's files that the batches come from
    lowest_grad_threshold: float | None = Sparsity().grad_threshold
    class_weights: tuple[float, ...] = ()  # of `train.class_weights`, once the classes are known
    tuning: dict[str, int] = field(default_factory=dict)  # an earlier `Backend.tuning()`

    @classmethod
    def of(cls, network: Network, *recipe: Any, **known: Any) -> Self:
        """For a network's graph and steps. The other arguments are the fields from `train` on."""
        setup = cls(network.lower(), network.steps, *recipe, **known)
        return replace(setup, graph=frozen(setup.graph, setup.train.freeze or []))

    @classmethod
    def for_job(
        cls, spec: JobSpec, network: Network, *, carries_state: bool = False, **known: Any
    ) -> Self:
        """For training that network as the spec says. Only its data may show that it is long."""
        lowest = None if spec.sparsity.grad_warmup else spec.sparsity.grad_threshold
        is_long = carries_state or spec.data.targets is not None
        return cls.of(
            network,
            spec.train,
            spec.resources,
            own_lengths=spec.data.variable_length or is_long,
            carries_state=is_long,
            lowest_grad_threshold=lowest,
            **known,
        )

    def of_replica(self) -> Self:
        """For the largest share of a batch."""
        share = -(-self.train.batch_size // self.resources.replicas)
        return replace(self, train=self.train.model_copy(update={"batch_size": share}))

    @cached_property
    def objective(self) -> Objective:
        """The loss and the score."""
        return OBJECTIVES[self.train.loss](self.graph.output, self.class_weights)

    @property
    def features(self) -> list[Feature]:
        """All that a back end must support to take the job."""
        train = self.train
        return [
            *self.graph.features,
            Feature(f"loss: {train.loss}", "train.loss"),
            Feature(f"optimizer: {train.optimizer}", "train.optimizer"),
            *([CARRIED_STATE] if self.carries_state else []),
            *([OWN_LENGTHS] if self.own_lengths else []),
            *([REPLICAS] if self.resources.replicas > 1 else []),
        ]
