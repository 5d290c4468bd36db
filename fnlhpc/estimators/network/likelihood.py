"""The softmax classifier of Casaponsa et al. (2011), eqs. 2 to 5, and its derivatives.

A network is one layer, or two with tanh between them. A layer is an (outputs, inputs + 1) matrix
whose last column holds the biases. Activations are (nodes, rows), so sums over nodes vectorise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fnlhpc.communicator import Communicator
from fnlhpc.estimators.network.rows import Rows

Layers = Sequence[np.ndarray]

# Rows pass in blocks of about this size, so that the backward product finds them in cache.
BLOCK_BYTES = 2**20


def _apply(layer: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    return layer[:, :-1] @ inputs + layer[:, -1:]


def _pull_back(errors: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The transpose of `_apply` with respect to the layer."""
    return np.column_stack([errors @ inputs.T, errors.sum(axis=1)])


def _forward(layers: Layers, inputs: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Return what each layer is fed, and the log probabilities."""
    fed = [inputs.T]
    if len(layers) == 2:
        fed.append(np.tanh(_apply(layers[0], inputs.T)))
    outputs = _apply(layers[-1], fed[-1])
    outputs -= outputs.max(axis=0)
    # Float32 denormals would slow every later product.
    np.maximum(outputs, -40.0, out=outputs)
    return fed, outputs - np.log(np.exp(outputs).sum(axis=0))


def _backward(layers: Layers, fed: list[np.ndarray], errors: np.ndarray) -> np.ndarray:
    """Carry (classes, rows) derivatives in the outputs back to the flattened weights."""
    parts = [_pull_back(errors, fed[-1])]
    if len(layers) == 2:
        hidden_errors = (layers[1][:, :-1].T @ errors) * (1 - fed[1] ** 2)
        parts.insert(0, _pull_back(hidden_errors, fed[0]))
    return flatten(parts)


def probabilities(layers: Layers, inputs: np.ndarray) -> np.ndarray:
    """Return the (rows, classes) probabilities of (rows, inputs), eq. 4."""
    return np.exp(_forward(layers, inputs)[1]).T


def flatten(layers: Layers) -> np.ndarray:
    return np.concatenate([layer.ravel() for layer in layers])


def unflatten(weights: np.ndarray, shapes: Sequence[tuple[int, int]]) -> list[np.ndarray]:
    sizes = [rows * columns for rows, columns in shapes]
    parts = np.split(weights, np.cumsum(sizes)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def layer_shapes(inputs: int, hidden_nodes: int, classes: int) -> list[tuple[int, int]]:
    if hidden_nodes:
        return [(hidden_nodes, inputs + 1), (classes, hidden_nodes + 1)]
    return [(classes, inputs + 1)]


@dataclass(frozen=True)
class Point:
    """The log likelihood and its gradient at one network, with this rank's activations."""

    value: float
    gradient: np.ndarray
    layers: Layers
    blocks: list[tuple[list[np.ndarray], np.ndarray]]


class Likelihood:
    """Eq. 5 summed over all ranks, with rows weighted so that each independent sky counts once."""

    def __init__(self, rows: Rows, *, hidden_nodes: int, classes: int, comm: Communicator) -> None:
        count, inputs = rows.inputs.shape
        self.shapes = layer_shapes(inputs, hidden_nodes, classes)
        self.samples = rows.samples
        self._comm = comm
        self._dtype = rows.inputs.dtype
        labels = rows.labels(classes)
        step = max(BLOCK_BYTES // (max(inputs, 4 * classes) * rows.inputs.itemsize), 1)
        self._blocks = [
            (rows.inputs[start : start + step], labels[start : start + step])
            for start in range(0, count, step)
        ]
        squares = np.einsum("ri,ri->i", rows.inputs, rows.inputs)
        sums = comm.allreduce(np.append(squares.astype(float), count))
        self.rows = int(sums[-1])
        self.input_power = sums / self.rows

    def _layers(self, weights: np.ndarray) -> Layers:
        return unflatten(weights.astype(self._dtype), self.shapes)

    def _total(self, partial: np.ndarray) -> np.ndarray:
        return self._comm.allreduce(partial) * (self.samples / self.rows)

    def at(self, weights: np.ndarray) -> Point:
        layers, blocks = self._layers(weights), []
        sums = np.zeros(len(weights) + 1)
        for inputs, labels in self._blocks:
            fed, log_p = _forward(layers, inputs)
            p, truth = np.exp(log_p), (labels, np.arange(len(labels)))
            errors = -p
            errors[truth] += 1
            sums[:-1] += _backward(layers, fed, errors)
            sums[-1] += log_p[truth].sum(dtype=float)
            blocks.append((fed, p))
        sums = self._total(sums)
        return Point(float(sums[-1]), sums[:-1], layers, blocks)

    def curvature(self, point: Point, vector: np.ndarray) -> np.ndarray:
        """Return minus the Hessian times a vector.

        With hidden nodes this is the Gauss-Newton part, which is never negative.
        """
        change, product = self._layers(vector), np.zeros(len(vector))
        for fed, p in point.blocks:
            outputs = _apply(change[-1], fed[-1])
            if len(change) == 2:
                hidden = _apply(change[0], fed[0]) * (1 - fed[1] ** 2)
                outputs += point.layers[1][:, :-1] @ hidden
            outputs *= p
            outputs -= p * outputs.sum(axis=0)
            product += _backward(point.layers, fed, outputs)
        return self._total(product)

    def curvature_factors(self, point: Point) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, for each layer, (A, c) such that the curvature of column i is near c_i A."""
        classes, nodes = self.shapes[-1][0], self.shapes[0][0]
        output = np.zeros((classes, classes))
        gain, power = np.zeros((nodes, nodes)), np.zeros(nodes)
        for fed, p in point.blocks:
            output += np.diag(p.sum(axis=1, dtype=float)) - p @ p.T
            if len(fed) == 2:
                slope = 1 - fed[1] ** 2
                gain += slope @ slope.T
                power += np.sum(fed[1] ** 2, axis=1)
        output = self._total(output)
        if len(self.shapes) == 1:
            return [(output, self.input_power)]
        outgoing = point.layers[1][:, :-1]
        hidden = outgoing.T @ output @ outgoing * self._total(gain) / self.samples
        hidden_power = np.append(self._total(power) / self.samples, 1.0)
        return [(hidden, self.input_power), (output, hidden_power)]

    def true_positive_rate(self, point: Point) -> float:
        """Return the fraction of rows whose likeliest class is the true one."""
        hits = sum(
            np.count_nonzero(p.argmax(axis=0) == labels)
            for (_, p), (_, labels) in zip(point.blocks, self._blocks, strict=True)
        )
        return float(self._comm.allreduce(np.array([float(hits)]))[0] / self.rows)
