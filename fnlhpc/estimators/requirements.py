"""The fewest simulations that give a trustworthy error bar."""

from fnlhpc.errors import InputError

# 120 skies fix the scatter to 6.5% and 20 pairs the response to 3.4%, so σ is good to about 7%.
LEAST_GAUSSIAN = 100
LEAST_PAIRS = 20
# With test sets the network sees pairs alone, and a tenth of them must choose its stop.
LEAST_TRAINING_PAIRS = 50


def required_simulations(
    n_statistics: int, has_prior: bool, *, test_sets: bool = False
) -> dict[str, int]:
    """Return the least count for each key of [simulations]. Rotations do not count as pairs."""
    if test_sets:
        return {
            "gaussian": LEAST_GAUSSIAN,
            "pairs": LEAST_TRAINING_PAIRS,
            "test_gaussian": LEAST_GAUSSIAN,
            "test_pairs": LEAST_PAIRS,
        }
    # With fewer skies than unguided statistics, the folds' fits would differ so much that their
    # scatter would no longer be that of their mean.
    gaussian = LEAST_GAUSSIAN if has_prior else max(LEAST_GAUSSIAN, n_statistics)
    return {"gaussian": gaussian, "pairs": LEAST_PAIRS}


def check_enough(
    n_statistics: int,
    has_prior: bool,
    *,
    gaussian: int,
    pairs: int,
    test_gaussian: int = 0,
    test_pairs: int = 0,
) -> None:
    """Raise InputError, saying how many are needed, if these counts are too few."""
    given = {
        "gaussian": gaussian,
        "pairs": pairs,
        "test_gaussian": test_gaussian,
        "test_pairs": test_pairs,
    }
    needed = required_simulations(
        n_statistics, has_prior, test_sets=test_gaussian > 0 or test_pairs > 0
    )
    fixes = [
        f"{key} to at least {count} (it is {given[key]})"
        for key, count in needed.items()
        if given[key] < count
    ]
    if fixes:
        raise InputError(
            f"Too few simulations for a trustworthy error bar from {n_statistics} statistics "
            f"{'with' if has_prior else 'without'} theory weights. "
            f"Set [simulations] {' and '.join(fixes)}."
        )
