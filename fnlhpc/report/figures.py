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
from fnlhpc.report.wording import bank_title, colour_of, estimator_label
from fnlhpc.result import decimals_for, number
from fnlhpc.store.run import Run

__all__ = [
    "band_powers",
    "dispersion",
    "distributions",
    "gaussian_skies",
    "joint_contours",
    "learning_curve",
    "maps",
    "noise_pattern",
    "overview",
    "response",
    "scan",
    "trajectory",
    "true_positives",
]

# The checks that each spectrum and each field's pattern belong to.
SPECTRA = {"TT": "scales", "EE": "scales_E", "TE": "te", "BB": "bb"}
PATTERNS = {"T": "noise_pattern", "E": "noise_pattern_E"}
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
def overview(run: Run, shape: str | None = None) -> Figure:
    """Draw each estimator's intervals; or, with no map, its σ beside the Fisher bound.

    Parameters
    ----------
    run : TrainedRun or path
    shape : str, optional
        By default the first.
    """
    results = run.results.shapes[shape := _shape(run, shape)]
    entries, fields = results.estimators, run.results.fields
    is_measured = any(entry.fnl is not None for entry in entries.values())
    axes = panel(
        "All estimators" + _suffix(run, shape),
        FNL if is_measured else f"σ({FNL})",
        "",
        left_inch=1.5 if "E" in fields else 1.12,
    )
    for row, (name, entry) in enumerate(entries.items()):
        colour = colour_of(name.partition("/")[0])
        if not is_measured:
            axes.errorbar(entry.sigma, row, xerr=entry.sigma_error, fmt="o", color=colour)
        elif entry.fnl is not None:
            drawing.intervals(axes, row, entry, colour)
    if is_measured:
        axes.axvline(0, **GUIDE)
    else:
        axes.axvline(results.bound, label="Fisher bound", **GUIDE)
        axes.set_xlim(left=0)
    axes.set_yticks(range(len(entries)), [estimator_label(name, fields) for name in entries])
    axes.set_ylim(len(entries) - 0.4, -0.6)
    return finished(axes)


@_figure
def joint_contours(run: Run) -> Figure:
    """Draw the 68% and 95% regions of the joint fit, for each two shapes. With no map, about zero.

    Parameters
    ----------
    run : TrainedRun or path
        One that measures several shapes.
    """
    if not (joint := run.results.joint) or len(joint.shapes) < 2:
        raise InputError(f"{os.fspath(run)} has no joint fit of several shapes to draw")
    centre = np.array(joint.fnl or [0.0] * len(joint.shapes))
    colour = colour_of(joint.estimator.partition("/")[0])
    return drawing.contours(joint.shapes, centre, np.array(joint.covariance), colour)


@_figure
def maps(run: Run) -> Figure:
    """Draw the masked map and some wavelet maps of each bank. A simulated sky stands in for none.

    Parameters
    ----------
    run : TrainedRun or path
    """
    return drawing.map_sheet(skymaps.captioned(run, *skymaps.sky_images(run)))


@_figure
def band_powers(run: Run, spectrum: str | None = None) -> Figure:
    """Draw the map's power in each band of l, against the simulations' mean and scatter.

    Parameters
    ----------
    run : TrainedRun or path
        One that has a map.
    spectrum : "TT", "EE", "TE" or "BB", optional
        By default the first that was checked.
    """
    spectrum, bands = _details(run, SPECTRA, spectrum)
    title = f"Power by scale{f', {spectrum}' * ('E' in run.results.fields)}"
    axes = panel(title, "multipole", "map / simulations")
    edges, scatter = np.array([*bands.first_l, bands.last_l[-1] + 1]), np.array(bands.scatter)
    axes.use_sticky_edges = False
    axes.plot((edges[:-1] + edges[1:]) / 2, bands.ratio, "o", color=INK, label="map")
    for sigmas, shade in SHADES.items():
        high, low = 1 + sigmas * scatter, 1 - sigmas * scatter
        axes.stairs(high, edges, baseline=low, fill=True, color=shade, label=f"±{sigmas}σ")
    axes.axhline(1, **GUIDE)
    return finished(axes)


@_figure
def noise_pattern(run: Run, field: str | None = None) -> Figure:
    """Draw the map's finest-scale variance over the sky, in % above the simulations'.

    Parameters
    ----------
    run : TrainedRun or path
        One that has a map.
    field : "T" or "E", optional
        By default the first that was checked.
    """
    return drawing.map_sheet([[skymaps.variance_excess(_details(run, PATTERNS, field)[1])]])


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
def gaussian_skies(run: Run, bank: str | None = None, shape: str | None = None) -> Figure:
    """Draw the estimates of the Gaussian skies, and the normal curve of the quoted σ (figure 4).

    Parameters
    ----------
    run : TrainedRun or path
    bank : str, optional
        By default the headline's.
    shape : str, optional
        By default the first.
    """
    axes, bank = _bank_panel(run, bank, ESTIMATE, "Gaussian skies", shape := _shape(run, shape))
    network, colour = run.by_shape[shape][bank].methods["nn"], colour_of(bank)
    estimates, sigma = network.calibration.gaussian, network.calibration.sigma.value
    edges = drawing.bin_edges(estimates[1], run.config.network.classes, network.fnl_range)
    drawing.histograms(axes, colour, edges, estimates)
    x = np.linspace(edges[0], edges[-1], 81)
    peak = estimates.shape[1] * (edges[1] - edges[0]) / (sigma * np.sqrt(2 * np.pi))
    axes.plot(x, peak * np.exp(-((x / sigma) ** 2) / 2), color=colour)
    if (fnl := run.results.shapes[shape].estimators[f"{bank}/nn"].fnl) is not None:
        axes.axvline(fnl, color=INK, linestyle="--", linewidth=1, label="this map")
    return finished(axes)


@_figure
def response(run: Run, bank: str | None = None, shape: str | None = None) -> Figure:
    """Draw the mean and scatter of the estimate against the true f_NL (figure 5).

    Parameters
    ----------
    run : TrainedRun or path
    bank : str, optional
        By default the headline's.
    shape : str, optional
        By default the first.
    """
    axes, bank = _bank_panel(run, bank, f"true {FNL}", ESTIMATE, shape)
    fnl, estimates = _unseen_estimates(run.by_shape[_shape(run, shape)][bank])
    (raw, mean), (raw_scatter, scatter) = estimates.mean(axis=(1, 3)), estimates.std(axis=(1, 3))
    axes.errorbar(fnl, mean, scatter, fmt="o", color=colour_of(bank), label="calibrated")
    axes.fill_between(fnl, raw - raw_scatter, raw + raw_scatter, color=SHADES[2])
    axes.plot(fnl, raw, color=GREY, label="raw")
    axes.plot(fnl[[0, -1]], fnl[[0, -1]], label="truth", **GUIDE)
    return finished(axes)


@_figure
def distributions(run: Run, bank: str | None = None, shape: str | None = None) -> Figure:
    """Draw the distribution of the estimate at five true values of f_NL (figure 6).

    Parameters
    ----------
    run : TrainedRun or path
    bank : str, optional
        By default the headline's.
    shape : str, optional
        By default the first.
    """
    axes, bank = _bank_panel(run, bank, ESTIMATE, f"true {FNL}", shape, height_inch=3.4)
    fnl, estimates = _unseen_estimates(estimator := run.by_shape[_shape(run, shape)][bank])
    truths, estimates, rows = fnl[::3], estimates[:, 0, ::3], np.arange(5)
    ends = np.quantile(estimates, [0.001, 0.999])
    edges = drawing.bin_edges(ends, run.config.network.classes, fnl[-1])
    for row in rows:
        drawing.histograms(axes, colour_of(bank), edges, estimates[:, row], ridge=int(row))
    axes.vlines(truths, rows, rows + 0.9, label="truth", **GUIDE)
    decimals = max(decimals_for(estimator.methods["nn"].calibration.sigma.value) - 1, 0)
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


def _shape(run: Run, shape: str | None) -> str:
    if (shape := shape or run.setup.shape) not in run.by_shape:
        raise InputError(f"shape should be one of {list(run.by_shape)}, not {shape!r}")
    return shape


def _suffix(run: Run, shape: str) -> str:
    return "" if list(run.by_shape) == ["local"] else f": {shape}"


def _bank_panel(
    run: Run, bank: str | None, x: str, y: str, shape: str | None = None, **size: float
) -> tuple[Axes, str]:
    """Return a panel for one bank's network, and that bank's name."""
    shape = _shape(run, shape)
    networks = [name for name, own in run.by_shape[shape].items() if "nn" in own.methods]
    if (bank := bank or run.headline_of(shape).partition("/")[0]) not in networks:
        raise InputError(f"bank should be one that has a network, of {networks}, not {bank!r}")
    title = bank_title(bank, run.setup.fields) + _suffix(run, shape)
    return panel(title, x, y, colour=colour_of(bank), **size), bank


def _details(run: Run, checks: dict[str, str], choice: str | None) -> tuple[str, Any]:
    """Return the chosen one of some checks, or the first that the run has; and its details."""
    if not run.results.checks:
        raise InputError(f"{os.fspath(run)} has no map, so it has no data checks to draw")
    made = [name for name, check in checks.items() if check in run.results.checks]
    if (choice := choice or made[0]) not in made:
        raise InputError(f"the run has checked {' and '.join(made)}, not {choice!r}")
    return choice, run.results.checks[checks[choice]].details


def _path(run: Run, bank: str) -> Trajectory:
    path = run.methods()[f"{bank}/nn"].trajectory
    assert path is not None
    return path


def _unseen_estimates(estimator: Estimator) -> tuple[np.ndarray, np.ndarray]:
    """Return true f_NL, and (2, 2, points, skies): raw and calibrated, of skies and negations."""
    network = estimator.methods["nn"]
    fnl = np.linspace(-network.fnl_range, network.fnl_range, _RESPONSE_POINTS)
    raw, score = estimator.held_out(network.fits).read(fnl)
    return fnl, np.array([raw, network.calibration.read(score)["fnl"]])
