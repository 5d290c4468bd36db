"""The fewest simulations that give a trustworthy error bar."""

from collections.abc import Iterable, Mapping
from typing import Any

from fnlhpc.errors import InputError
from fnlhpc.wavelets.banks.bank import Bank

# 120 skies fix the scatter to 6.5% and 20 pairs the response to 3.4%, so σ is good to about 7%.
LEAST_GAUSSIAN = 100
LEAST_PAIRS = 20
# With test sets the network sees pairs alone, and a tenth of them must choose its stop.
_WITH_TEST_SETS = {"gaussian": 100, "pairs": 50, "test_gaussian": 100, "test_pairs": 20}


def require_enough(
    banks: Iterable[Bank], given: Mapping[str, Any], *, theory_weights: bool
) -> None:
    """Refuse too few simulations, saying how many would do. `given` is by key of [simulations]."""
    # With fewer skies than unguided statistics, the folds' fits would differ so much that their
    # scatter would no longer be that of their mean.
    unguided = [len(b.triples) for b in banks if b.covariance is None or not theory_weights]
    needed = {"gaussian": max([LEAST_GAUSSIAN, *unguided]), "pairs": LEAST_PAIRS}
    own_maps = given.get("maps") or given.get("noise_maps")
    if own_maps and given["gaussian"] < (least := needed["gaussian"] + given["pairs"]):
        raise InputError(
            f"Too few of your own maps for a trustworthy error bar: {given['gaussian']} are used, "
            f"and {least} are needed, of which the {given['pairs']} pairs take one each. Add "
            "files, or lower simulations.pairs."
        )
    if given["test_gaussian"] or given["test_pairs"]:
        needed = _WITH_TEST_SETS
    short = {key: count for key, count in needed.items() if given[key] < count}
    if short:
        fixes = (f"{key} to at least {count} (it is {given[key]})" for key, count in short.items())
        why = f" from {max(unguided)} statistics without theory weights" if unguided else ""
        raise InputError(
            f"Too few simulations for a trustworthy error bar{why}. "
            f"Set [simulations] {' and '.join(fixes)}."
        )
