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
from fnlhpc.pipeline.trained import TrainedRun
from fnlhpc.store.directory import RunDirectory
from fnlhpc.wavelets.analyser import Record, bank_moments
from fnlhpc.wavelets.moments import evaluate

SIGMAS = (-10, -3, -1, 0, 1, 3, 10)


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    return float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values)))


def error_bars(run: TrainedRun, gaussian: Record, pairs: Record) -> Iterator[str]:
    """The true σ is the fresh skies' scatter over the fresh pairs' response."""
    bound = run.setup.bound
    yield f"The bound is {bound:.2f}.\n"
    yield "| estimator | σ on fresh skies | over the bound | quoted σ | response |"
    yield "| --- | --- | --- | --- | --- |"
    for name, estimator in run.models.estimators.items():
        bank, apply = name.partition("/")[0], run.estimators[name].estimate
        variance, variance_error = mean_and_error(apply(bank_moments(gaussian, bank)).fnl ** 2)
        up, down = (apply(bank_moments(pairs, bank), fnl=s * bound / 2).fnl for s in (1, -1))
        slope, slope_error = mean_and_error((up - down) / bound)
        sigma = np.sqrt(variance) / slope
        error = sigma * np.hypot(variance_error / (2 * variance), slope_error / slope)
        yield (
            f"| {name} | {sigma:.1f} ± {error:.1f} | {sigma / bound:.3f} ± {error / bound:.3f} | "
            f"{estimator.sigma.value:.1f} ± {estimator.sigma.error:.1f} | "
            f"{slope:.3f} ± {slope_error:.3f} |"
        )


def bias_and_coverage(run: TrainedRun, pairs: Record) -> Iterator[str]:
    """Errors include the calibration's. Coverage has binomial errors on top of σ's."""
    yield "\n| estimator | f_NL / σ | bias / σ | allowed | 68% covers | 95% covers |"
    yield "| --- | --- | --- | --- | --- | --- |"
    for name, estimator in run.models.estimators.items():
        sigma, apply = estimator.sigma.value, run.estimators[name].estimate
        for size in SIGMAS:
            found = apply(bank_moments(pairs, name.partition("/")[0]), fnl=size * sigma)
            bias, error = mean_and_error(found.fnl / sigma - size)
            error = np.hypot(error, np.median(found.fnl_error) / sigma)
            covers = (
                "{:.3f} ± {:.3f}".format(*mean_and_error(np.prod(ends - size * sigma, axis=1) < 0))
                for ends in (found.interval68, found.interval95)
            )
            yield (
                f"| {name} | {size} | {bias:+.3f} ± {error:.3f} | {0.1 + 0.03 * abs(size):.2f} | "
                f"{' | '.join(covers)} |"
            )


def refusals(run: TrainedRun, pairs: Record) -> Iterator[str]:
    """Each pair is checked once, at one of the f_NL values in turn."""
    count, refused = len(pairs["checks/band_power"]), 0
    for index in range(count):
        fnl = SIGMAS[index % len(SIGMAS)] * run.models.estimators[run.headline].sigma.value
        record = {name: evaluate(values[index : index + 1], fnl) for name, values in pairs.items()}
        refused += not run.check(record)["passed"]
    yield f"\nThe data checks refuse {refused} of {count} valid skies."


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
        grown = RunDirectory(arguments.out).read_statistics()
        gaussian, pairs = ({k: v[n:] for k, v in grown[kind].items()} for kind, n in seen.items())
        print(*error_bars(run, gaussian, pairs), sep="\n")
        if arguments.far:
            print(*bias_and_coverage(run, pairs), sep="\n")
        print(*refusals(run, pairs), sep="\n")


if __name__ == "__main__":
    main()
