import pytest

from fnlhpc.errors import InputError
from fnlhpc.estimators.requirements import require_enough


@pytest.mark.parametrize(
    ("guided", "counts", "message"),
    [
        (True, {"gaussian": 99, "pairs": 19}, "gaussian to at least 100.* pairs to at least 20"),
        (True, {"pairs": 10}, "pairs to at least 20"),
        (False, {}, "gaussian to at least 120"),
        (True, {"test_gaussian": 100}, "test_pairs to at least 20"),
    ],
)
def test_too_few_simulations_are_refused_with_the_count(make_toy, guided, counts, message):
    toy, enough = make_toy(8), {"gaussian": 100, "pairs": 50, "test_gaussian": 0, "test_pairs": 0}
    require_enough([toy.bank], enough, theory_weights=True)
    with pytest.raises(InputError, match=message):
        require_enough([toy.bank], enough | counts, theory_weights=guided)
    with pytest.raises(InputError, match=message):
        require_enough(
            [toy.bank if guided else toy.unguided_bank], enough | counts, theory_weights=True
        )
