import pytest

from fnlhpc.errors import InputError
from fnlhpc.files.patterns import expand
from fnlhpc.files.simulations import simulation_files
from tests.files.fixtures import make_config


def expand_pairs(gaussian, nongaussian):
    patterns = {"alm_gaussian": gaussian, "alm_nongaussian": nongaussian}
    files = simulation_files(make_config(simulations=patterns))
    return zip(files["alm_gaussian"], files["alm_nongaussian"], strict=True)


def test_files_are_paired_in_numerical_order(tmp_path):
    for name in ("l_10", "l_9", "nl_9", "nl_10"):
        (tmp_path / name).touch()
    (tmp_path / "l_folder").mkdir()
    pairs = expand_pairs(f"{tmp_path}/l_*", f"{tmp_path}/nl_*")
    assert [(a.name, b.name) for a, b in pairs] == [("l_9", "nl_9"), ("l_10", "nl_10")]
    with pytest.raises(InputError, match="match 2 and 1 files"):
        expand_pairs(f"{tmp_path}/l_*", f"{tmp_path}/nl_9")
    with pytest.raises(InputError, match="both match"):
        expand_pairs(f"{tmp_path}/*l_*", f"{tmp_path}/nl_*")


def test_no_match_is_refused(tmp_path):
    with pytest.raises(InputError, match="no file matches; check the path"):
        expand(f"{tmp_path}/*.fits")
    with pytest.raises(InputError, match="fnlhpc fetch elsner"):
        expand(f"{tmp_path}/elsner/alm_nl_*_v3.fits")
