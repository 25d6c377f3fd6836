"""`train.class_weights`: how much each class counts in the loss."""

import numpy as np

from spikepod.errors import InputError
from spikepod.spec import Train
from spikepod_engine.data import TrainingData
from spikepod_engine.data.names import label_text, likeness, some


def class_weights(train: Train, sets: TrainingData) -> tuple[float, ...]:
    """A weight for each class, or none. Their mean over the training set's labels is 1."""
    if train.class_weights is None:
        return ()
    sizes = sets.class_sizes()
    if train.class_weights == "balanced":
        weights = 1 / np.maximum(sizes, 1)
    else:
        places = {likeness(name): at for at, name in enumerate(sets.classes)}
        weights = np.ones(len(sizes))
        for name, weight in train.class_weights.items():
            if (at := places.get(likeness(label_text(name)))) is None:
                raise InputError(
                    f"train.class_weights: there is no class '{name}'; the classes are "
                    f"{some(sets.classes)}"
                )
            weights[at] = weight
    return tuple((weights * sizes.sum() / (weights @ sizes)).tolist())
