import io

import h5py
import numpy as np

from fnlhpc.store.hdf5 import encode, listed, read_tree
from tests.cluster.toy_run import toy_setup


def round_trip(tree, **options):
    with h5py.File(io.BytesIO(encode(toy_setup() | tree))) as file:
        return read_tree(file, **options)


def test_values_types_and_order_survive():
    tree = {
        "smhw": {"unit": "µK", "blank": "", "none": {}},
        "hw": {"empty": np.ones((2, 0), np.complex64), "one": np.ones(1, np.float32)},
        "mask": np.array([True, False]),
        "count": 1,
        "flag": True,
        "range": np.inf,
    }
    assert repr(round_trip({"tree": tree})["tree"]) == repr(tree)


def test_a_list_keeps_its_order_past_ten_items():
    arrays = [np.arange(size, dtype=np.int32) for size in range(12)]
    found = round_trip({"many": arrays, "few": []})
    assert repr(listed(found["many"])) == repr(arrays)
    assert listed(found["few"]) == []


def test_none_is_left_out_and_a_shallow_read_skips_groups():
    tree = {"absent": None, "number": 2, "group": {"number": 3}}
    assert round_trip(tree).keys() & tree.keys() == {"number", "group"}
    assert round_trip(tree, deep=False).keys() & tree.keys() == {"number"}
