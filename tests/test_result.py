import copy
import json
import pickle

import pytest

from fnlhpc import Result

NETWORK = {"fnl": -3.21, "sigma": 20.0, "sigma_error": 0.5, "sigma_at_fnl": 21.04}
PLAIN = {
    "headline": "hw/nn",
    "estimators": {"hw/wls": {"fnl": 7.0}, "hw/nn": NETWORK | {"interval95": [-44.44, None]}},
    "lines": [{"rows": 5}],
    "bound": 19.0,
}


def test_keys_read_as_attributes_at_any_depth_and_the_headlines_at_the_top():
    result = Result(PLAIN)
    assert (result.bound, result.fnl, result.sigma) == (19, -3.21, 20)
    assert (result.estimators["hw/wls"].fnl, result.lines[0].rows) == (7, 5)
    assert {"bound", "fnl", "items"} <= set(dir(result))
    with pytest.raises(AttributeError, match=r"no 'fNL'.*bound"):
        _ = result.fNL
    with pytest.raises(AttributeError):
        result.bound = 0


def test_it_prints_briefly():
    assert repr(Result(PLAIN)) == "Result(f_NL = -3.2 ± 21.0, 95% interval -44.4 to +∞, by hw/nn)"
    no_map = Result(PLAIN, estimators={"hw/nn": NETWORK | {"fnl": None}})
    assert repr(no_map) == "Result(σ(f_NL) = 20.0 ± 0.5, by hw/nn)"
    other = Result(sigma=1 / 3, ends=[2 / 3, None], banks={"hw": {}}, ratio=[1, 2, 3])
    assert repr(other) == "Result(sigma=0.3333, ends=[0.6667, None], banks=…, ratio=…)"


@pytest.mark.parametrize(
    "copied",
    [
        copy.deepcopy,
        lambda result: pickle.loads(pickle.dumps(result)),
        lambda result: Result(json.loads(json.dumps(result))),
    ],
)
def test_a_copy_is_an_equal_and_separate_result(copied):
    result = Result(PLAIN)
    other = copied(result)
    assert isinstance(other, dict)
    assert other == PLAIN
    other.estimators["hw/nn"]["fnl"] = 1.0
    assert (other.fnl, result.fnl) == (1, -3.21)
