"""Judge a configuration's estimators on skies that training never saw.

    mpiexec -n 2 python -m benchmarks.accuracy CONFIG --out DIR [--gaussian N] [--pairs N] [--far]

The run is trained as configured, and then grown by the fresh skies. It resumes.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import fnlhpc
from fnlhpc.cluster.mpi import world
from fnlhpc.estimators.calibration import Measured
from fnlhpc.estimators.estimator import Estimates
from fnlhpc.pipeline.estimate import TrainedRun, check_at_best_fit
from fnlhpc.store.schema import to_statistics
from fnlhpc.wavelets.statistics import Statistics

SIGMAS = (-10, -3, -1, 0, 1, 3, 10)


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))


def quoted_sigmas(run: TrainedRun) -> dict[str, Measured]:
    """Return each estimator's error bar, under a name such as "matched/nn"."""
    return {
        f"{bank}/{name}": method.calibration.sigma
        for bank, methods in run.models.methods.items()
        for name, method in methods.items()
    }


def estimate(run: TrainedRun, name: str, skies: Statistics, fnl: float = 0.0) -> Estimates:
    bank, method = name.split("/")
    return run.estimators[bank].estimate(skies.of(bank), method, fnl=fnl)


def error_bars(run: TrainedRun, gaussian: Statistics, pairs: Statistics) -> Iterator[str]:
    """The true σ is the fresh skies' scatter over the fresh pairs' response."""
    bound = run.setup.bound
    yield f"The bound is {bound:.2f}.\n"
    yield "| estimator | σ on fresh skies | over the bound | quoted σ | response |"
    yield "| --- | --- | --- | --- | --- |"
    for name, quoted in quoted_sigmas(run).items():
        variance, variance_error = mean_and_error(estimate(run, name, gaussian)["fnl"] ** 2)
        up, down = (estimate(run, name, pairs, sign * bound / 2)["fnl"] for sign in (1, -1))
        slope, slope_error = mean_and_error((up - down) / bound)
        sigma = np.sqrt(variance) / slope
        error = sigma * np.hypot(variance_error / (2 * variance), slope_error / slope)
        yield (
            f"| {name} | {sigma:.1f} ± {error:.1f} | {sigma / bound:.3f} ± {error / bound:.3f} | "
            f"{quoted.value:.1f} ± {quoted.error:.1f} | "
            f"{slope:.3f} ± {slope_error:.3f} |"
        )


def bias_and_coverage(run: TrainedRun, pairs: Statistics) -> Iterator[str]:
    """Errors include the calibration's. Coverage has binomial errors on top of σ's."""
    yield "\n| estimator | f_NL / σ | bias / σ | allowed | 68% covers | 95% covers |"
    yield "| --- | --- | --- | --- | --- | --- |"
    for name, (sigma, _) in quoted_sigmas(run).items():
        for size in SIGMAS:
            found = estimate(run, name, pairs, size * sigma)
            bias, error = mean_and_error(found["fnl"] / sigma - size)
            error = np.hypot(error, np.median(found["fnl_error"]) / sigma)
            covers = (
                "{:.3f} ± {:.3f}".format(*mean_and_error(np.prod(ends - size * sigma, axis=1) < 0))
                for ends in (found["interval68"], found["interval95"])
            )
            yield (
                f"| {name} | {size} | {bias:+.3f} ± {error:.3f} | {0.1 + 0.03 * abs(size):.2f} | "
                f"{' | '.join(covers)} |"
            )


def refusals(run: TrainedRun, pairs: Statistics) -> Iterator[str]:
    """Each pair is checked once, at one of the f_NL values in turn."""
    sigma, refused = quoted_sigmas(run)[run.headline].value, 0
    for index in range(len(pairs)):
        sky = pairs[index : index + 1].at(SIGMAS[index % len(SIGMAS)] * sigma)
        refused += not check_at_best_fit(run, sky)["passed"]
    yield f"\nThe data checks refuse {refused} of {len(pairs)} valid skies."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--gaussian", type=int, default=1000, help="fresh Gaussian skies")
    parser.add_argument("--pairs", type=int, default=200, help="fresh pairs")
    parser.add_argument("--far", action="store_true", help="also bias and coverage out to ±10σ")
    arguments = parser.parse_args()

    fnlhpc.simulate(arguments.config, arguments.out)
    fnlhpc.train(arguments.config, arguments.out)
    run = fnlhpc.load(arguments.out)
    tables = run.config.model_dump(mode="json", exclude_none=True)
    seen = {"gaussian": run.config.simulations.gaussian, "pair": run.config.simulations.pairs}
    tables["simulations"]["gaussian"] += arguments.gaussian
    tables["simulations"]["pairs"] += arguments.pairs
    fnlhpc.simulate(tables, arguments.out)
    if world().rank == 0:
        grown = run.directory.read(run.directory.statistics)
        gaussian, pairs = (to_statistics(grown, kind)[count:] for kind, count in seen.items())
        print(*error_bars(run, gaussian, pairs), sep="\n")
        if arguments.far:
            print(*bias_and_coverage(run, pairs), sep="\n")
        print(*refusals(run, pairs), sep="\n")


if __name__ == "__main__":
    main()
