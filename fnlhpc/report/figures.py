"""Each figure of the report, as a function of a trained run that returns a Matplotlib figure.

Figure numbers are those of Casaponsa et al. (2011).
"""

import os
from collections.abc import Callable
from functools import wraps
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fnlhpc.config.arguments import PathLike, checked
from fnlhpc.errors import InputError
from fnlhpc.estimators import architecture
from fnlhpc.estimators.estimator import Estimator
from fnlhpc.estimators.network.trajectory import Trajectory
from fnlhpc.report import drawing, skymaps
from fnlhpc.report.drawing import ESTIMATE, FNL, GREY, GUIDE, INK, RAW, SHADES, finished, panel
from fnlhpc.report.wording import colour_of, estimator_label
from fnlhpc.result import decimals_for, number
from fnlhpc.store.run import Run

__all__ = [
    "band_powers",
    "dispersion",
    "distributions",
    "gaussian_skies",
    "learning_curve",
    "maps",
    "noise_pattern",
    "overview",
    "response",
    "scan",
    "trajectory",
    "true_positives",
]

_RESPONSE_POINTS = 13


@checked
def _open(run: PathLike) -> Run:
    return Run(run)


def _figure(draw: Callable[..., Figure]) -> Callable[..., Figure]:
    """Let a figure take a run's path too, and draw it in the house style."""

    @wraps(draw)
    def call(run: str | os.PathLike[str], *args: Any, **kwargs: Any) -> Figure:
        with drawing.house_style():
            return draw(run if isinstance(run, Run) else _open(run), *args, **kwargs)

    return call


@_figure
def overview(run: Run) -> Figure:
    """Draw each estimator's intervals; or, with no map, its σ beside the Fisher bound.

    Parameters
    ----------
    run : TrainedRun or path
    """
    entries = run.results.estimators
    is_measured = any(entry.fnl is not None for entry in entries.values())
    axes = panel("All estimators", FNL if is_measured else f"σ({FNL})", "", left_inch=1.12)
    for row, (name, entry) in enumerate(entries.items()):
        colour = colour_of(name.partition("/")[0])
        if not is_measured:
            axes.errorbar(entry.sigma, row, xerr=entry.sigma_error, fmt="o", color=colour)
        elif entry.fnl is not None:
            drawing.intervals(axes, row, entry, colour)
    if is_measured:
        axes.axvline(0, **GUIDE)
    else:
        axes.axvline(run.results.bound, label="Fisher bound", **GUIDE)
        axes.set_xlim(left=0)
    axes.set_yticks(range(len(entries)), map(estimator_label, entries))
    axes.set_ylim(len(entries) - 0.4, -0.6)
    return finished(axes)


@_figure
def maps(run: Run) -> Figure:
    """Draw the masked map and some wavelet maps of each bank. A simulated sky stands in for none.

    Parameters
    ----------
    run : TrainedRun or path
    """
    return drawing.map_sheet(skymaps.captioned(run, *skymaps.sky_images(run)))


@_figure
def band_powers(run: Run) -> Figure:
    """Draw the map's power in each band of l, against the simulations' mean and scatter.

    Parameters
    ----------
    run : TrainedRun or path
        One that has a map.
    """
    axes, bands = panel("Power by scale", "multipole", "map / simulations"), _details(run, "scales")
    edges, scatter = np.array([*bands.first_l, bands.last_l[-1] + 1]), np.array(bands.scatter)
    axes.use_sticky_edges = False
    axes.plot((edges[:-1] + edges[1:]) / 2, bands.ratio, "o", color=INK, label="map")
    for sigmas, shade in SHADES.items():
        high, low = 1 + sigmas * scatter, 1 - sigmas * scatter
        axes.stairs(high, edges, baseline=low, fill=True, color=shade, label=f"±{sigmas}σ")
    axes.axhline(1, **GUIDE)
    return finished(axes)


@_figure
def noise_pattern(run: Run) -> Figure:
    """Draw the map's finest-scale variance over the sky, in % above the simulations'.

    Parameters
    ----------
    run : TrainedRun or path
        One that has a map.
    """
    return drawing.map_sheet([[skymaps.variance_excess(_details(run, "noise_pattern"))]])


@_figure
def learning_curve(run: Run, bank: str | None = None) -> Figure:
    """Draw σ against the number of training rows (figure 2).

    Parameters
    ----------
    run : TrainedRun or path
    bank : str, optional
        By default the headline's.
    """
    axes, bank = _bank_panel(run, bank, "training rows", f"σ({ESTIMATE})")
    curve = run.stored_lines(run.directory.learning_curve).get(bank)
    curve = curve or list(architecture.learning_curve(run.estimators[bank]))
    x, look = np.log([point["rows"] for point in curve]), {"color": colour_of(bank), "marker": "o"}
    drawing.with_errors(axes, x, [point["sigma"] for point in curve], "calibrated", **look)
    drawing.with_errors(axes, x + 0.05, [point["raw_spread"] for point in curve], "raw", **RAW)
    axes.axhline(run.setup.bound, label="Fisher bound", **GUIDE)
    axes.set_xticks(x, [f"{point['rows']:,}" for point in curve])
    axes.margins(x=0.08)
    return finished(axes)


@_figure
def true_positives(run: Run, bank: str | None = None) -> Figure:
    """Draw the share of rows that are put in the right class, by iteration (figure 3, top).

    Parameters
    ----------
    run : TrainedRun or path
    bank : str, optional
        By default the headline's.
    """
    axes, bank = _bank_panel(run, bank, "iteration", "true-positive rate (%)")
    path = _path(run, bank)
    axes.plot(100 * path.held_out_rate, "o-", color=colour_of(bank), label="held out")
    axes.plot(100 * path.train_rate, label="training", **RAW)
    return drawing.by_iteration(axes, path.stop)


@_figure
def dispersion(run: Run, bank: str | None = None) -> Figure:
    """Draw the raw estimate's rms error on held-out skies, by iteration (figure 3, bottom).

    Parameters
    ----------
    run : TrainedRun or path
    bank : str, optional
        By default the headline's.
    """
    axes, bank = _bank_panel(run, bank, "iteration", f"rms of raw {ESTIMATE} − {FNL}")
    path = _path(run, bank)
    axes.plot(path.held_out_dispersion, "o-", color=colour_of(bank), label="held out")
    return drawing.by_iteration(axes, path.stop)


@_figure
def trajectory(run: Run, bank: str | None = None) -> Figure:
    """Draw what the likelihood gains, and the prior charges, as the prior's weight α falls.

    Parameters
    ----------
    run : TrainedRun or path
    bank : str, optional
        By default the headline's.
    """
    axes, bank = _bank_panel(run, bank, "log₁₀ α", "nats")
    path = _path(run, bank)
    x, gain = np.log10(path.alpha), path.log_likelihood - path.log_likelihood[0]
    axes.plot(x, gain, "o-", color=colour_of(bank), label="gain in L")
    axes.plot(x, -path.alpha * path.entropy, label="−αS", **RAW)
    axes.axvline(np.log10(path.stop_alpha), label="stop", **GUIDE)
    axes.invert_xaxis()
    return finished(axes)


@_figure
def gaussian_skies(run: Run, bank: str | None = None) -> Figure:
    """Draw the estimates of the Gaussian skies, and the normal curve of the quoted σ (figure 4).

    Parameters
    ----------
    run : TrainedRun or path
    bank : str, optional
        By default the headline's.
    """
    axes, bank = _bank_panel(run, bank, ESTIMATE, "Gaussian skies")
    network, colour = run.estimators[bank].methods["nn"], colour_of(bank)
    estimates, sigma = network.calibration.gaussian, network.calibration.sigma.value
    edges = drawing.bin_edges(estimates[1], run.config.network.classes, network.fnl_range)
    drawing.histograms(axes, colour, edges, estimates)
    x = np.linspace(edges[0], edges[-1], 81)
    peak = estimates.shape[1] * (edges[1] - edges[0]) / (sigma * np.sqrt(2 * np.pi))
    axes.plot(x, peak * np.exp(-((x / sigma) ** 2) / 2), color=colour)
    if (fnl := run.results.estimators[f"{bank}/nn"].fnl) is not None:
        axes.axvline(fnl, color=INK, linestyle="--", linewidth=1, label="this map")
    return finished(axes)


@_figure
def response(run: Run, bank: str | None = None) -> Figure:
    """Draw the mean and scatter of the estimate against the true f_NL (figure 5).

    Parameters
    ----------
    run : TrainedRun or path
    bank : str, optional
        By default the headline's.
    """
    axes, bank = _bank_panel(run, bank, f"true {FNL}", ESTIMATE)
    fnl, estimates = _unseen_estimates(run.estimators[bank])
    (raw, mean), (raw_scatter, scatter) = estimates.mean(axis=(1, 3)), estimates.std(axis=(1, 3))
    axes.errorbar(fnl, mean, scatter, fmt="o", color=colour_of(bank), label="calibrated")
    axes.fill_between(fnl, raw - raw_scatter, raw + raw_scatter, color=SHADES[2])
    axes.plot(fnl, raw, color=GREY, label="raw")
    axes.plot(fnl[[0, -1]], fnl[[0, -1]], label="truth", **GUIDE)
    return finished(axes)


@_figure
def distributions(run: Run, bank: str | None = None) -> Figure:
    """Draw the distribution of the estimate at five true values of f_NL (figure 6).

    Parameters
    ----------
    run : TrainedRun or path
    bank : str, optional
        By default the headline's.
    """
    axes, bank = _bank_panel(run, bank, ESTIMATE, f"true {FNL}", height_inch=3.4)
    fnl, estimates = _unseen_estimates(run.estimators[bank])
    truths, estimates, rows = fnl[::3], estimates[:, 0, ::3], np.arange(5)
    ends = np.quantile(estimates, [0.001, 0.999])
    edges = drawing.bin_edges(ends, run.config.network.classes, fnl[-1])
    for row in rows:
        drawing.histograms(axes, colour_of(bank), edges, estimates[:, row], ridge=int(row))
    axes.vlines(truths, rows, rows + 0.9, label="truth", **GUIDE)
    decimals = max(decimals_for(run.estimators[bank].methods["nn"].calibration.sigma.value) - 1, 0)
    axes.set_yticks(rows, [number(truth, decimals) for truth in truths])
    return finished(axes)


@_figure
def scan(run: Run, bank: str | None = None, quantity: str = "sigma") -> Figure:
    """Draw the architectures that `fnlhpc.scan` has compared.

    Parameters
    ----------
    run : TrainedRun or path
    bank : str, optional
        By default the headline's.
    quantity : "sigma" or "log_evidence"
    """
    labels = {"sigma": f"σ({ESTIMATE})", "log_evidence": "ln evidence"}
    if quantity not in labels:
        raise InputError(f"quantity should be one of {list(labels)}, not {quantity!r}")
    axes, bank = _bank_panel(run, bank, "hidden nodes", labels[quantity])
    if not (lines := run.stored_lines(run.directory.scan).get(bank)):
        raise InputError(f"{os.fspath(run)} has no scan of this training. Run `fnlhpc scan` first.")
    nodes, classes = (sorted({line[key] for line in lines}) for key in ("hidden_nodes", "classes"))
    for place, (count, marker) in enumerate(zip(classes, cycle("os^Dv"))):
        own = [line for line in lines if line.classes == count]
        aside = 0.45 * (place - (len(classes) - 1) / 2) / len(classes)
        x = np.array([nodes.index(line.hidden_nodes) + aside for line in own])
        label = f"{count} classes" if count == classes[-1] else str(count)
        look = {"color": colour_of(bank), "marker": marker, "mfc": "white" if place % 2 else None}
        drawing.with_errors(axes, x, [line[quantity] for line in own], label, ls="none", **look)
    axes.set_xticks(range(len(nodes)), map(str, nodes))
    axes.set_xlim(-0.5, len(nodes) - 0.5)
    return finished(axes)


def _bank_panel(run: Run, bank: str | None, x: str, y: str, **size: float) -> tuple[Axes, str]:
    """Return a panel for one bank's network, and that bank's name."""
    networks = [name for name, methods in run.models.methods.items() if "nn" in methods]
    if (bank := bank or run.headline.partition("/")[0]) not in networks:
        raise InputError(f"bank should be one that has a network, of {networks}, not {bank!r}")
    return panel(run.setup.banks[bank].title, x, y, colour=colour_of(bank), **size), bank


def _details(run: Run, check: str) -> Any:
    if not run.results.checks:
        raise InputError(f"{os.fspath(run)} has no map, so it has no data checks to draw")
    return run.results.checks[check].details


def _path(run: Run, bank: str) -> Trajectory:
    path = run.models.methods[bank]["nn"].trajectory
    assert path is not None
    return path


def _unseen_estimates(estimator: Estimator) -> tuple[np.ndarray, np.ndarray]:
    """Return true f_NL, and (2, 2, points, skies): raw and calibrated, of skies and negations."""
    network = estimator.methods["nn"]
    fnl = np.linspace(-network.fnl_range, network.fnl_range, _RESPONSE_POINTS)
    raw, score = estimator.held_out(network.fits).read(fnl)
    return fnl, np.array([raw, network.calibration.read(score)["fnl"]])
