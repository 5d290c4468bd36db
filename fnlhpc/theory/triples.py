"""The order of a filter bank's cubic statistics."""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np


@cache
def all_triples(n_maps: int) -> np.ndarray:
    """Return the read-only (statistics, 3) triples i <= j <= k, in lexicographic order."""
    triples = np.array(list(combinations_with_replacement(range(n_maps), 3)))
    triples.flags.writeable = False
    return triples
