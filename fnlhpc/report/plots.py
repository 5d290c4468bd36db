"""One function for each kind of panel. Figure numbers are those of Casaponsa et al. (2011)."""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fnlhpc.estimators.architecture import Architecture, LearningPoint
from fnlhpc.estimators.calibration import Measured
from fnlhpc.estimators.training import Estimator
from fnlhpc.estimators.trajectory import Trajectory
from fnlhpc.report.drawing import COLOURS, ESTIMATE, FNL, GREY, INK, legend, panel
from fnlhpc.report.wording import WAVELETS, decimals_for, estimator_label, number

_LEAST_BINS = 18
_WIDEST_IN_RANGES = 5  # beyond this, bins that follow the classes would be too fine to see
_SHADES = {2: "#e3e6ea", 1: "#c2c8d0"}
_RAW: dict[str, Any] = {"color": GREY, "marker": "s", "mfc": "white", "ms": 3.5, "linewidth": 1}
_GUIDE: dict[str, Any] = {"color": INK, "linewidth": 0.8, "linestyle": ":"}


def overview(results: dict[str, Any]) -> Axes:
    """Each estimator's intervals; or, with no estimate, its σ beside the Fisher bound."""
    entries = results["estimators"]
    is_measured = any(entry["fnl"] is not None for entry in entries.values())
    axes = panel("All estimators", FNL if is_measured else f"σ({FNL})", "", left_inch=1.12)
    for row, (name, entry) in enumerate(entries.items()):
        colour = COLOURS[name.partition("/")[0]]
        if not is_measured:
            axes.errorbar(entry["sigma"], row, xerr=entry["sigma_error"], fmt="o", color=colour)
        elif entry["fnl"] is not None:
            _intervals(axes, row, entry, colour, is_labelled=not axes.collections)
    if is_measured:
        axes.axvline(0, **_GUIDE)
    else:
        axes.axvline(results["bound"], label="Fisher bound", **_GUIDE)
        axes.set_xlim(left=0)
    axes.set_yticks(range(len(entries)), map(estimator_label, entries))
    axes.set_ylim(len(entries) - 0.4, -0.6)
    legend(axes)
    return axes


def _intervals(
    axes: Axes, row: int, entry: dict[str, Any], colour: str, *, is_labelled: bool
) -> None:
    """Draw one estimate. An open end stops at an arrow."""
    for key, width, sigmas in (("interval68", 3.5, 2), ("interval95", 1.0, 4)):
        ends = list(entry[key])
        for side, (sign, arrow) in enumerate(((-1, "<"), (1, ">"))):
            if ends[side] is None:
                ends[side] = entry["fnl"] + sign * sigmas * entry["sigma_at_fnl"]
                axes.plot(ends[side], row, arrow, color=colour)
        axes.hlines(row, *ends, color=colour, linewidth=width, label=f"{key[-2:]}%" * is_labelled)
    axes.plot(entry["fnl"], row, "o", color=colour, mfc="white", ms=6)


def learning_curve(wavelet: str, curve: Sequence[LearningPoint], bound: float) -> Axes:
    """Figure 2."""
    axes, rows = _panel(wavelet, "training rows", f"σ({ESTIMATE})"), [p.rows for p in curve]
    x = np.log(rows)
    _measured(axes, x, [p.sigma for p in curve], "calibrated", color=COLOURS[wavelet], marker="o")
    _measured(axes, x + 0.05, [p.raw_spread for p in curve], "raw", **_RAW)
    axes.axhline(bound, label="Fisher bound", **_GUIDE)
    axes.set_xticks(x, [f"{count:,}" for count in rows])
    axes.margins(x=0.08)
    legend(axes)
    return axes


def true_positive_rates(wavelet: str, path: Trajectory) -> Axes:
    """Figure 3, top."""
    axes = _panel(wavelet, "iteration", "true-positive rate (%)")
    axes.plot(100 * path.held_out_rate, "o-", color=COLOURS[wavelet], label="held out")
    axes.plot(100 * path.train_rate, label="training", **_RAW)
    return _by_iteration(axes, path)


def dispersion(wavelet: str, path: Trajectory) -> Axes:
    """Figure 3, bottom."""
    axes = _panel(wavelet, "iteration", f"rms of raw {ESTIMATE} − {FNL}")
    axes.plot(path.held_out_dispersion, "o-", color=COLOURS[wavelet], label="held out")
    return _by_iteration(axes, path)


def entropy_trajectory(wavelet: str, path: Trajectory) -> Axes:
    """What the likelihood gains, and the prior charges, as α falls."""
    axes, x = _panel(wavelet, "log₁₀ α", "nats"), np.log10(path.alpha)
    gain = path.log_likelihood - path.log_likelihood[0]
    axes.plot(x, gain, "o-", color=COLOURS[wavelet], label="gain in L")
    axes.plot(x, -path.alpha * path.entropy, label="−αS", **_RAW)
    axes.axvline(np.log10(path.stop_alpha), label="stop", **_GUIDE)
    axes.invert_xaxis()
    legend(axes)
    return axes


def gaussian_histogram(wavelet: str, network: Estimator, measured_fnl: float | None) -> Axes:
    """Figure 4, with the normal curve of the quoted σ."""
    axes, summary = _panel(wavelet, ESTIMATE, "Gaussian skies"), network.summary
    calibrated, sigma = summary.gaussian.estimates, network.sigma.value
    edges = _bin_edges(network, calibrated)
    _histograms(axes, wavelet, edges, calibrated, summary.gaussian_raw.estimates)
    x = np.linspace(edges[0], edges[-1], 81)
    peak = len(calibrated) * (edges[1] - edges[0]) / (sigma * np.sqrt(2 * np.pi))
    axes.plot(x, peak * np.exp(-((x / sigma) ** 2) / 2), color=COLOURS[wavelet])
    if measured_fnl is not None:
        axes.axvline(measured_fnl, color=INK, linestyle="--", linewidth=1, label="this map")
    legend(axes)
    return axes


def response(wavelet: str, network: Estimator) -> Axes:
    """Figure 5."""
    axes, summary = _panel(wavelet, f"true {FNL}", ESTIMATE), network.summary
    fnl, calibrated, raw = summary.true_fnl, summary.response, summary.response_raw
    axes.errorbar(
        fnl,
        calibrated.mean,
        calibrated.scatter,
        fmt="o",
        color=COLOURS[wavelet],
        label="calibrated",
    )
    axes.fill_between(fnl, raw.mean - raw.scatter, raw.mean + raw.scatter, color=_SHADES[2])
    axes.plot(fnl, raw.mean, color=GREY, label="raw")
    axes.plot(fnl[[0, -1]], fnl[[0, -1]], label="truth", **_GUIDE)
    legend(axes)
    return axes


def distributions(wavelet: str, network: Estimator) -> Axes:
    """Figure 6, as one ridge for each true f_NL."""
    axes, summary = _panel(wavelet, ESTIMATE, f"true {FNL}", height_inch=3.4), network.summary
    shown = np.linspace(0, len(summary.true_fnl) - 1, 5).round().astype(int)
    estimates = np.array([summary.response.estimates, summary.response_raw.estimates])[:, shown]
    edges = _bin_edges(network, np.quantile(estimates, [0.001, 0.999]))
    for row, (calibrated, raw) in enumerate(estimates.swapaxes(0, 1)):
        _histograms(axes, wavelet, edges, calibrated, raw, ridge=row)
    rows, truths = np.arange(len(shown)), summary.true_fnl[shown]
    axes.vlines(truths, rows, rows + 0.9, label="truth", **_GUIDE)
    decimals = max(decimals_for(network.sigma.value) - 1, 0)
    axes.set_yticks(rows, [number(truth, decimals) for truth in truths])
    legend(axes)
    return axes


def band_powers(details: dict[str, list[float]]) -> Axes:
    """The map's power in each band, against the simulations' mean and scatter."""
    axes = panel("Power by scale", "multipole", "map / simulations")
    edges = np.array([*details["first_l"], details["last_l"][-1] + 1])
    scatter = np.array(details["scatter"])
    axes.plot((edges[:-1] + edges[1:]) / 2, details["ratio"], "o", color=INK, label="map")
    for sigmas, shade in _SHADES.items():
        high, low = 1 + sigmas * scatter, 1 - sigmas * scatter
        axes.stairs(high, edges, baseline=low, fill=True, color=shade, label=f"±{sigmas}σ")
    axes.axhline(1, **_GUIDE)
    axes.use_sticky_edges = False
    legend(axes)
    return axes


def scan(wavelet: str, lines: Sequence[Architecture], quantity: str) -> Axes:
    """Each architecture's "sigma" or "log_evidence"."""
    label = {"sigma": f"σ({ESTIMATE})", "log_evidence": "ln evidence"}[quantity]
    axes = _panel(wavelet, "hidden nodes", label)
    nodes = sorted({line.hidden_nodes for line in lines})
    classes = sorted({line.classes for line in lines})
    for place, (count, marker) in enumerate(zip(classes, cycle("os^Dv"))):
        own = [line for line in lines if line.classes == count]
        aside = 0.45 * (place - (len(classes) - 1) / 2) / len(classes)
        _measured(
            axes,
            np.array([nodes.index(line.hidden_nodes) + aside for line in own]),
            [getattr(line, quantity) for line in own],
            f"{count} classes" if count == classes[-1] else str(count),
            color=COLOURS[wavelet],
            marker=marker,
            mfc="white" if place % 2 else None,
            linestyle="none",
        )
    axes.set_xticks(range(len(nodes)), map(str, nodes))
    axes.set_xlim(-0.5, len(nodes) - 0.5)
    legend(axes)
    return axes


def _panel(wavelet: str, xlabel: str, ylabel: str, **size: float) -> Axes:
    return panel(WAVELETS[wavelet], xlabel, ylabel, colour=COLOURS[wavelet], **size)


def _measured(
    axes: Axes, x: np.ndarray, figures: Sequence[Measured], label: str, **look: Any
) -> None:
    values, errors = [f.value for f in figures], [f.error for f in figures]
    axes.errorbar(x, values, errors, elinewidth=1, label=label, **look)


def _by_iteration(axes: Axes, path: Trajectory) -> Axes:
    low, high = axes.get_ylim()
    spare = max(0.04 * high - (high - low), 0) / 2  # so that a flat curve looks flat
    axes.set_ylim(low - spare, high + spare)
    axes.axvline(path.stop, label="stop", **_GUIDE)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend(axes)
    return axes


def _bin_edges(network: Estimator, values: np.ndarray) -> np.ndarray:
    """Return bins that divide the classes evenly, continued until they hold all the values."""
    classes, extent = network.options.classes, network.summary.true_fnl[-1]
    bins = classes * math.ceil(_LEAST_BINS / classes)
    extent = max(extent, np.abs(values).max() / _WIDEST_IN_RANGES)
    width = 2 * extent / bins
    extra = max(math.ceil((np.abs(values).max() - extent) / width), 0)
    return width * np.arange(-extra, bins + extra + 1) - extent


def _histograms(
    axes: Axes,
    wavelet: str,
    edges: np.ndarray,
    calibrated: np.ndarray,
    raw: np.ndarray,
    *,
    ridge: int | None = None,
) -> None:
    """Draw counts, or a `ridge` that stands on that height and stays below the next."""
    counts = np.array([np.histogram(values, edges)[0] for values in (calibrated, raw)])
    base = ridge or 0
    heights = counts if ridge is None else base + 0.88 * counts / counts.max()
    looks: dict[str, dict[str, Any]] = {
        "calibrated": {"fill": True, "color": COLOURS[wavelet], "alpha": 0.4, "linewidth": 0},
        "raw": {"color": GREY, "linewidth": 1},
    }
    for height, (label, look) in zip(heights, looks.items(), strict=True):
        axes.stairs(height, edges, baseline=base, label=None if ridge else label, **look)
