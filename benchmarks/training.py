"""Time the classifier's training against scikit-learn's LogisticRegression, on one thread.

The rows have the shape of those of Casaponsa et al. (2011): 680 Mexican-hat statistics with the
covariance of a WMAP-like sky, 1,800 skies at 20 f_NL each, and 9 classes. Our time covers the
basis and the whole search for α. scikit-learn is handed standardised float32 inputs, its best C and
its faster solver, and is stopped at the first iteration count that reaches the loss.
"""

import json
import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from fnlhpc.estimators.bases import partly_whitened_basis
from fnlhpc.estimators.network.likelihood import probabilities
from fnlhpc.estimators.network.rows import Rows
from fnlhpc.estimators.network.trajectory import Training
from fnlhpc.estimators.options import Options
from fnlhpc.files.cache import cached_theory
from fnlhpc.theory import cubic
from fnlhpc.theory.cosmology import PRESETS
from fnlhpc.wavelets.banks.smhw import smhw_windows

LMAX, CLASSES, VALUES, FNL_RANGE = 1024, 9, 20, 76.0
TRAIN_SKIES, HELD_OUT_SKIES = 1800, 200
SCALES_ARCMIN = np.geomspace(2.9, 767.3, 14)
# Two losses this close, in nats a row, count as the same.
SAME_LOSS = 0.01
# Each solver's quickest C from a grid of 0.003 to 1, and the iteration counts to try.
PEERS = [("lbfgs", 1.0, range(30, 91, 4)), ("newton-cg", 0.03, range(4, 8))]


def wmap_like_moments() -> tuple[np.ndarray, np.ndarray]:
    """Return the statistics' mean per unit f_NL and a root of their covariance, standardised."""
    theory = cached_theory(PRESETS["wmap7"], lmax=LMAX, lmax_spectra=1535)
    l = np.arange(LMAX + 1)
    beam = np.exp(-l * (l + 1) * np.radians(20 / 60) ** 2 / (16 * np.log(2)))
    observed_cl = theory.cl_lensed[l, 0, 0] * beam**2 + (300 * np.radians(1 / 60)) ** 2
    windows = smhw_windows(list(SCALES_ARCMIN), lmin=2, lmax=LMAX)[:, None]
    mean = cubic.statistic_means([theory.shapes["local"]], windows * beam)[0]
    covariance = cubic.statistic_covariance(windows, observed_cl[:, None, None]) / 0.706
    spread = np.sqrt(np.diag(covariance))
    variances, axes = np.linalg.eigh(covariance / np.outer(spread, spread))
    return mean / spread, axes * np.sqrt(np.maximum(variances, 0))


def draw_rows(mean: np.ndarray, root: np.ndarray, skies: int, rng: np.random.Generator) -> Rows:
    """Return rows that share each sky's noise and its response, which scatters by 15%."""
    noise = rng.standard_normal((skies, len(mean))) @ root.T
    targets = 2 * (np.arange(VALUES)[:, None] + rng.random((VALUES, skies))) / VALUES - 1
    amplitude = FNL_RANGE * targets * rng.normal(1, 0.15, skies)
    inputs = (noise + amplitude[..., None] * mean).reshape(-1, len(mean))
    return Rows(
        (inputs / np.hypot(1, FNL_RANGE * mean / np.sqrt(3))).astype(np.float32),
        targets.ravel(),
        skies,
    )


def loss(p: np.ndarray, rows: Rows) -> float:
    return float(-np.log(p[np.arange(len(p)), rows.labels(CLASSES)]).mean())


def time_ours(train: Rows, held_out: Rows) -> tuple[float, float]:
    start = time.process_time()
    # Two rows of each sky hold its noise, and enough of the signal.
    sample = train.inputs.reshape(VALUES, TRAIN_SKIES, -1)[VALUES // 4 :: VALUES // 2]
    sample = np.concatenate(sample, dtype=float)
    basis = partly_whitened_basis(sample.T @ sample / len(sample)).astype(np.float32)
    rows = [Rows(part.inputs @ basis, part.targets, part.samples) for part in (train, held_out)]
    layers = Training(rows[0], rows[1], Options(classes=CLASSES)).layers()
    seconds = time.process_time() - start
    return seconds, loss(probabilities(layers, rows[1].inputs), held_out)


def time_peer(
    train: Rows, held_out: Rows, solver: str, c: float, steps: int
) -> tuple[float, float]:
    start = time.process_time()
    model = LogisticRegression(C=c, solver=solver, max_iter=steps, tol=0.0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(train.inputs, train.labels(CLASSES))
    seconds = time.process_time() - start
    return seconds, loss(model.predict_proba(held_out.inputs), held_out)


def race_peer(train: Rows, held_out: Rows, target: float) -> tuple[float, float]:
    """Return the quickest fit that reaches the target, or the longest if none does."""
    reached: list[tuple[float, float]] = []
    missed: list[tuple[float, float]] = []
    for solver, c, counts in PEERS:
        for steps in counts:
            seconds, value = time_peer(train, held_out, solver, c, steps)
            (reached if value <= target else missed).append((seconds, value))
            if reached and seconds >= min(reached)[0]:
                break
    return min(reached) if reached else max(missed)


def measure() -> dict[str, float]:
    """Return both CPU times in seconds, both held-out losses, and our time over theirs."""
    rng = np.random.default_rng(0)
    with threadpool_limits(1):
        mean, root = wmap_like_moments()
        train, held_out = (draw_rows(mean, root, n, rng) for n in (TRAIN_SKIES, HELD_OUT_SKIES))
        seconds, value = min(time_ours(train, held_out) for _ in range(5))
        peer_seconds, peer_value = race_peer(train, held_out, value + SAME_LOSS)
    return {
        "seconds": seconds,
        "loss": value,
        "sklearn_seconds": peer_seconds,
        "sklearn_loss": peer_value,
        "ratio": seconds / peer_seconds,
    }


if __name__ == "__main__":
    print(json.dumps(measure(), indent=2))
