"""Compare the error bar with the exact C⁻¹ estimator's, a part of the data's, and the bound.

python -m benchmarks.optimal --out DIR [oracle] [subsets] [shapes]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from fnlhpc.cluster.threads import limit_threads
from tests import runs, settings

SHAPES = ("local", "equilateral", "orthogonal")
COUNTS = {"gaussian": 600, "pairs": 150}
SURVEYS = ("Galactic mask", "10% patch", "100-fold slope in depth", "100-fold step in depth")
FAMILY = range(100, 108)  # clear of the seeds that the tests use


def oracle_rows(out: Path) -> Iterator[str]:
    yield f"| survey | fields | steps | {' | '.join(SHAPES)} |"
    yield "| --- " * 6 + "|"
    for fields in ("T", "TE"):
        for number, name in enumerate(SURVEYS):
            config = settings.against_the_oracle(name, 16, fields, SHAPES)
            config = runs.changed(config, seed=100 + number, simulations=COUNTS)
            run = runs.trained(config, out / f"oracle-{fields}-{number}")
            cells = ("{:.3f} ± {:.3f}".format(*x) for x in settings.over_the_oracle(run).values())
            steps = run.setup.survey.wiener_steps or 0
            yield f"| {name} | {'+'.join(fields)} | {steps} | {' | '.join(cells)} |"


def subset_rows(out: Path) -> Iterator[str]:
    yield "| survey | both channels | the first | the second | the first's deep half |"
    yield "| --- " * 5 + "|"
    for seed in FAMILY:
        whole, parts = settings.random_survey(seed, 64)
        results = (
            runs.trained(config, out / f"family-{seed}-{number}").results
            for number, config in enumerate([whole, *parts])
        )
        yield f"| {seed} | {' | '.join(f'{r.sigma:.0f} ± {r.sigma_error:.0f}' for r in results)} |"


def shape_rows(out: Path) -> Iterator[str]:
    """Each shape's σ over its bound, with noise from 600 to 6000 µK·arcmin."""
    config, counts = settings.sloping_depth(128, out)[0], {"gaussian": 2000, "pairs": 150}
    config = runs.changed(config, seed=200, simulations=counts, analysis={"shapes": list(SHAPES)})
    results = runs.trained(config, out / "shapes").results
    for name, own in results.shapes.items():
        entry = own.estimators[own.headline]
        yield f"{name}: {entry.sigma / own.bound:.3f} ± {entry.sigma_error / own.bound:.3f}"


def main() -> None:
    tables = {"oracle": oracle_rows, "subsets": subset_rows, "shapes": shape_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"by default {', '.join(tables)}")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    limit_threads(1)
    for name in arguments.tables or tables:
        for line in tables[name](arguments.out):
            print(line, flush=True)


if __name__ == "__main__":
    main()
