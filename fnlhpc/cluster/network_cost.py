"""A model of what one wavelet's networks cost to train, by their shape and their stop."""

from dataclasses import dataclass

from fnlhpc.config.schema import NetworkTable

# Counts over all folds and the report's learning curve, with no hidden layer and with one.
PASSES = {1: 600, 2: 2400}  # through the rows, for a gradient or a product with the curvature
NEWTON_STEPS = {1: 100, 2: 280}
EVIDENCE_PASS_FACTOR = 3  # that stop probes the curvature at every α

# Seconds on one thread. The preconditioner inverts a nodes × nodes block for each input of a layer.
PASS_S_PER_WEIGHT, PASS_S_PER_NODE = 2e-11, 3.5e-9  # for each row
BLOCK_S_PER_SQUARE, BLOCK_S_PER_CUBE = 1.5e-8, 1.2e-10
BLOCK_BYTES_PER_SQUARE = 32  # the block, its factor, its inverse and the last step's
ROW_BYTES_PER_NODE = 16
CALIBRATION_BYTES_PER_NODE = 2200  # for each unseen sky, on a grid of f_NL


@dataclass(frozen=True)
class NetworkCost:
    """Seconds on one thread, the bytes that ranks divide among them, and those that each needs."""

    seconds: float
    divided_bytes: float
    rank_bytes: float


def network_cost(network: NetworkTable, *, inputs: int, rows: int, unseen: int) -> NetworkCost:
    """Return the cost for `inputs` statistics, `rows` training rows and `unseen` skies a fold."""
    widths = [network.hidden_nodes, network.classes] if network.hidden_nodes else [network.classes]
    layers = [(fed + 1, nodes) for fed, nodes in zip([inputs, *widths], widths, strict=False)]
    weights, squares, cubes = (
        sum(fed * nodes**power for fed, nodes in layers) for power in (1, 2, 3)
    )
    passes = PASSES[len(layers)] * (EVIDENCE_PASS_FACTOR if network.stop == "evidence" else 1)
    pass_s = rows * (PASS_S_PER_WEIGHT * weights + PASS_S_PER_NODE * sum(widths))
    step_s = BLOCK_S_PER_SQUARE * squares + BLOCK_S_PER_CUBE * cubes
    calibration_bytes = CALIBRATION_BYTES_PER_NODE * unseen * sum(widths)
    return NetworkCost(
        seconds=passes * pass_s + NEWTON_STEPS[len(layers)] * step_s,
        divided_bytes=ROW_BYTES_PER_NODE * rows * sum(widths),
        rank_bytes=max(BLOCK_BYTES_PER_SQUARE * squares, calibration_bytes),
    )
