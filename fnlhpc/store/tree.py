"""Nested frozen dataclasses, dicts, tuples, arrays and scalars, to and from HDF5 groups."""

import dataclasses
import types
import typing
from typing import Any
from urllib.parse import quote, unquote

import h5py
import numpy as np


def save_tree(group: h5py.Group, value: Any) -> None:
    """Write the members of a dataclass, dict, tuple or list into an empty group.

    Containers become groups, None an empty dataset, and the rest plain datasets. A dict keeps its
    order if `group` was created with ``track_order=True``, as all groups below it are.
    """
    group.attrs["type"] = type(value).__name__
    for key, member in _members(value).items():
        name = quote(str(key), safe="")  # "smhw/nn" must not become two groups
        if dataclasses.is_dataclass(member) or isinstance(member, dict | tuple | list):
            save_tree(group.create_group(name, track_order=True), member)
        else:
            group[name] = h5py.Empty("f") if member is None else member


def load_tree(group: h5py.Group | h5py.Dataset, hint: Any) -> Any:
    """Read what `save_tree` wrote, as the type `hint`.

    An absent field takes its default, and a member that is no field is passed over.
    """
    if isinstance(group, h5py.Dataset):
        return _load_leaf(group, hint)
    hint = _choose(hint, group.attrs["type"])
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if dataclasses.is_dataclass(origin):
        hints = typing.get_type_hints(origin)
        names = [name for name in group if name in hints]
        return hint(**{name: load_tree(group[name], hints[name]) for name in names})
    if group.attrs["type"] == "dict":
        key_hint, member_hint = arguments or (str, Any)
        key = int if key_hint is int else unquote
        return {key(name): load_tree(member, member_hint) for name, member in group.items()}
    if len(arguments) != len(group) or ... in arguments:
        arguments = (arguments[:1] or (Any,)) * len(group)
    items = [load_tree(group[str(place)], item) for place, item in enumerate(arguments)]
    return items if group.attrs["type"] == "list" else tuple(items)


def _members(value: Any) -> dict[Any, Any]:
    if dataclasses.is_dataclass(value):
        fields = (field.name for field in dataclasses.fields(value) if field.init)
        return {name: getattr(value, name) for name in fields}
    return value if isinstance(value, dict) else dict(enumerate(value))


def _choose(hint: Any, type_name: str) -> Any:
    """Return the member of a union that was stored."""
    if typing.get_origin(hint) not in (typing.Union, types.UnionType):
        return hint
    options = [option for option in typing.get_args(hint) if option is not types.NoneType]
    return next((option for option in options if option.__name__ == type_name), options[0])


def _load_leaf(dataset: h5py.Dataset, hint: Any) -> Any:
    if dataset.shape is None:
        return None
    if h5py.check_string_dtype(dataset.dtype):
        return dataset.asstr()[()]
    array = dataset[...]
    return array if array.ndim or hint is np.ndarray else array.item()
