"""A network whose data are Dask collections."""

from functools import partial
from typing import Any

import numpy as np

from thalweg.data.inputs import as_weights, census, check_finite, column_names
from thalweg.data.labels import number_classes
from thalweg.data.parts import aligned, rowwise
from thalweg.functions.distributed import BlockSum
from thalweg.losses.names import named_loss
from thalweg.networks.backpropagation import Architecture
from thalweg.networks.data import as_inputs, as_targets
from thalweg.networks.model import Network


class RemoteNetwork(BlockSum, Network):
    """What `Network` gives for Dask data. Batch methods run on it, and `predict` needs rows in memory."""

    def __init__(
        self,
        X: Any,
        y: Any,
        hidden: Any = (100,),
        activation: str = "relu",
        loss: Any = "squared",
        *,
        weights: Any = None,
        **options: Any,
    ) -> None:
        X, y, weights = aligned(X, y, weights)
        stand_in = np.ones((1, *y.trailing))
        if named_loss(loss).multiclass:
            stand_in, y = number_classes(y, None)
        # A network of made-up rows has the right shape, and the right start.
        Network.__init__(self, np.zeros((len(stand_in), *X.trailing)), stand_in, hidden, activation, loss, **options)
        self._spread_out(rowwise(partial(_network, self.architecture, self.l2), X, y, weights), *census(y, weights))

    def predict(self, x: Any, X: Any = None) -> Any:
        if X is None:
            raise ValueError("This network's rows are on a cluster. Pass the rows to predict for.")
        return super().predict(x, X)

    def block(self, *arguments: Any) -> Any:
        return self.batch(None, None)


def _network(architecture: Architecture, l2: float, X: Any, y: Any, weights: Any) -> Network:
    inputs = as_inputs(X).astype(np.float64, copy=False)
    check_finite(inputs, column_names(X))
    n, loss = inputs.shape[0], architecture.loss
    y = y if loss.multiclass else as_targets(y, loss, n)[0]
    return Network.prepared(architecture, inputs, y, None if weights is None else as_weights(weights, n), l2)
