"""Draw the README's figure from a trained run: python -m benchmarks.figure DIR FILE.png."""

import sys

from matplotlib.figure import Figure

import fnlhpc
from fnlhpc.report.wording import WAVELETS


def main(directory: str, out: str) -> None:
    run = fnlhpc.load(directory)
    figure = Figure(figsize=(3.8 * len(run.setup.banks), 3.2), layout="constrained")
    panels = figure.subplots(1, len(run.setup.banks), squeeze=False)[0]
    for axes, bank in zip(panels, run.setup.banks, strict=True):
        network = run.models.estimators[f"{bank}/nn"]
        truth, raw, calibrated = (
            network.summary.true_fnl,
            network.summary.response_raw,
            network.summary.response,
        )
        axes.plot(truth, truth, color="0.75", linewidth=1)
        axes.plot(truth, raw.mean, "--", color="#0072B2", label="raw, as in the paper")
        axes.errorbar(
            truth, calibrated.mean, calibrated.scatter, fmt=".", color="#D55E00", label="calibrated"
        )
        sigma = f"σ = {network.sigma.value:.1f} ± {network.sigma.error:.1f}"
        axes.set(title=f"{WAVELETS[bank]}: {sigma}", xlabel=r"true $f_\mathrm{NL}$")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel(r"estimated $f_\mathrm{NL}$")
    panels[0].legend(frameon=False)
    figure.savefig(out, dpi=120)


if __name__ == "__main__":
    main(*sys.argv[1:])
