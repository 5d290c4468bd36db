"""Measure the error bar on surveys that are unlike WMAP, with skies that other codes make.

    python -m benchmarks.surveys --out DIR [--skies N] [NAME ...]

Each row gives the bound, what `forecast` expects, the σ that the run quotes, and the scatter of
skies from healpy, pixell or lenspyx. It resumes its runs.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import fnlhpc
from fnlhpc.cluster.threads import limit_threads
from tests import runs, settings

SEED, FIRST_SEED = 100, 100_000  # of runs and of skies, clear of those that the tests use
COUNTS = {"gaussian": 600, "pairs": 150}
SETTINGS: dict[str, Callable[[Path], Any]] = {
    name: partial(getattr(settings, name), 128)
    for name in (
        "shallow_half", "sloping_depth", "blurred_channel", "channels_deep_in_different_places",
        "apodised_mask", "knee_and_hits", "transfer_function", "smoothed_noise", "half_difference",
        "half_difference_with_a_step", "car_map", "alm_file",
    )
} | {
    "deep_half_alone": lambda _: settings.half(128),
    "sharp_channel_alone": lambda _: settings.several_channels(128, [(30, 1500.0)]),
    "deep": partial(settings.deep, 256),
    "disc_of_10": lambda _: settings.disc(128, 0.1),
    "disc_of_3": lambda _: settings.disc(128, 0.03),
    "lensed": lambda _: settings.lensed(1024, 2800, "T", 1.0),
}  # fmt: skip


def row(name: str, folder: Path, skies: int, counts: dict[str, int]) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    config, make = SETTINGS[name](folder)
    config = runs.changed(config, seed=SEED, simulations=counts, analysis={"each_field": False})
    forecast, run = fnlhpc.forecast(config), runs.trained(config, folder / "run")
    found = settings.measured(run, make, range(FIRST_SEED, FIRST_SEED + skies))
    cells = [
        name.replace("_", " "),
        str(forecast.wiener_steps),
        f"{forecast.sigma:.3g}",
        f"{forecast.expected:.3g}",
        f"{run.results.sigma:.4g} ± {run.results.sigma_error:.2g}",
        "{:.4g} ± {:.2g}".format(*settings.rms(found)) if found.size else "",
        f"{skies - found.size} of {skies}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all of {', '.join(SETTINGS)}")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--skies", type=int, default=400, help="to make with another code")
    for key, count in COUNTS.items():
        parser.add_argument(f"--{key}", type=int, default=count, help="for the run")
    arguments = parser.parse_args()
    limit_threads(1)
    print("| survey | steps | bound | forecast | quoted σ | scatter | refused |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for name in arguments.names or SETTINGS:
        counts = {key: getattr(arguments, key) for key in COUNTS}
        print(row(name, arguments.out / name, arguments.skies, counts), flush=True)


if __name__ == "__main__":
    main()
