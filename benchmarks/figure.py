"""Draw the README's figure from a trained run: python -m benchmarks.figure DIR FILE.png."""

import sys

import numpy as np
from matplotlib.figure import Figure

import fnlhpc

_POINTS = 13


def main(directory: str, out: str) -> None:
    run = fnlhpc.load(directory)
    figure = Figure(figsize=(3.8 * len(run.setup.banks), 3.2), layout="constrained")
    panels = figure.subplots(1, len(run.setup.banks), squeeze=False)[0]
    for axes, estimator in zip(panels, run.estimators.values(), strict=True):
        network = estimator.methods["nn"]
        truth = np.linspace(-network.fnl_range, network.fnl_range, _POINTS)
        raw, score = estimator.held_out(network.fits).read(truth)
        calibrated = network.calibration.read(score)["fnl"]
        mean, scatter = calibrated.mean(axis=(0, 2)), calibrated.std(axis=(0, 2))
        axes.plot(truth, truth, color="0.75", linewidth=1)
        axes.plot(truth, raw.mean(axis=(0, 2)), "--", color="#0072B2", label="raw, as in the paper")
        axes.errorbar(truth, mean, scatter, fmt=".", color="#D55E00", label="calibrated")
        sigma = "σ = {:.1f} ± {:.1f}".format(*network.calibration.sigma)
        axes.set(title=f"{estimator.bank.title}: {sigma}", xlabel=r"true $f_\mathrm{NL}$")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(r"estimated $f_\mathrm{NL}$")
    panels[0].legend(frameon=False)
    figure.savefig(out, dpi=120)


if __name__ == "__main__":
    main(*sys.argv[1:])
