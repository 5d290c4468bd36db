import healpy as hp
import numpy as np
import pytest

import fnlhpc
from tests import runs

OPTIONS = {"unit": "uK", "lensing_isw": False}


@pytest.fixture(scope="module")
def run(small_run):
    return fnlhpc.load(small_run)


@pytest.fixture(scope="module")
def skies():
    simulator = fnlhpc.MockSkies(runs.SMALL)
    return np.array([simulator.sky(fnl=0, seed=seed) for seed in range(3)])


@pytest.fixture(scope="module")
def one_by_one(run, skies):
    return [run.estimate(sky, **OPTIONS) for sky in skies]


@pytest.mark.parametrize("many", [np.array, tuple, iter, np.ndarray.tolist])
def test_many_maps_give_what_each_gives_alone(run, skies, one_by_one, many):
    assert run.estimate(many(skies[:2]), **OPTIONS) == one_by_one[:2]
    assert one_by_one[0].fnl != one_by_one[1].fnl


def test_three_rows_are_one_maps_i_q_and_u_but_a_list_of_three_is_three_maps(
    run, skies, one_by_one
):
    polarised = skies[:2, None] * np.float32([[1], [0], [0]])
    assert run.estimate(polarised[0], **OPTIONS) == one_by_one[0]
    assert run.estimate(polarised, **OPTIONS) == one_by_one[:2]
    assert run.estimate(list(skies), **OPTIONS) == one_by_one
    with pytest.raises(fnlhpc.InputError, match="list"):
        run.estimate(skies, **OPTIONS)


def test_masked_and_nested_maps_may_be_stacked(run, skies, one_by_one):
    holed = np.where(run.setup.survey.mask, skies[:2], 1e9)
    nested = np.ma.masked_equal(hp.reorder(holed, r2n=True), 1e9)
    assert run.estimate(nested, ordering="NESTED", **OPTIONS) == one_by_one[:2]


def test_a_refused_map_costs_the_others_nothing_and_says_why(run, skies, one_by_one, tmp_path):
    absent, loud, good = run.estimate([tmp_path / "a.fits", 2 * skies[0], skies[1]], **OPTIONS)
    assert good == one_by_one[1]
    assert absent.map == str(tmp_path / "a.fits")
    assert list(loud) == ["map", "refused"]
    with pytest.raises(AttributeError, match="does not match the simulations"):
        _ = loud.fnl
