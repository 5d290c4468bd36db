import io
from dataclasses import dataclass
from typing import Literal

import h5py
import numpy as np

from fnlhpc.store.tree import load_tree, save_tree


@dataclass(frozen=True)
class Leaf:
    values: np.ndarray


@dataclass(frozen=True)
class Note:
    text: str
    added_later: int = 3


@dataclass(frozen=True)
class Tree:
    by_name: dict[str, Leaf | Note | None]
    by_level: dict[int, float]
    many: tuple[Leaf, ...]
    mixed: tuple[int, Note, bool]
    names: list[str]
    mode: Literal["own", "model"]
    absent: Leaf | None


def round_trip(value, hint, *, drop=None):
    with h5py.File(io.BytesIO(), "w", track_order=True) as file:
        save_tree(file, value)
        if drop:
            del file[drop]
        return load_tree(file, hint)


def test_values_types_and_order_survive():
    tree = Tree(
        by_name={"smhw/nn": Note("µK"), "hw/nn": Leaf(np.ones((2, 0), np.complex64)), "a%": None},
        by_level={10: 0.5, 2: 1.0},
        many=tuple(Leaf(np.arange(size, dtype=np.int32)) for size in range(12)),
        mixed=(1, Note(""), True),
        names=[],
        mode="own",
        absent=None,
    )
    assert repr(round_trip(tree, Tree)) == repr(tree)


def test_a_field_that_an_older_file_lacks_takes_its_default():
    assert round_trip(Note("old", 9), Note, drop="added_later") == Note("old", 3)
