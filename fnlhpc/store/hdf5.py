"""HDF5 files as nested dictionaries, made in memory and read through Python's own files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fnlhpc.errors import InputError

FORMAT_VERSION = 2

Tree = dict[str, Any]

# Every file of a run carries these, so that each says by itself what its axes are.
ATTRIBUTES = ("setup_id", "fields", "shapes", "powers")


class AbsentError(InputError):
    """A file that the run has yet to write."""


class DamagedError(InputError):
    """A file whose bytes can be read, and are not what a run writes."""


@contextmanager
def new_file(image: io.BytesIO, tree: Tree) -> Iterator[h5py.File]:
    """Yield a file in memory that holds `tree`. The library cannot close a full one on disk.

    Dictionaries become groups, lists become groups numbered from 0, and None is left out.
    """
    with h5py.File(image, "w", track_order=True) as file:
        file.attrs.update({name: tree[name] for name in ATTRIBUTES}, format_version=FORMAT_VERSION)
        _write(file, {name: value for name, value in tree.items() if name not in file.attrs})
        yield file


def encode(tree: Tree) -> memoryview:
    """Return the bytes of a file that holds `tree`."""
    with new_file(image := io.BytesIO(), tree):
        pass
    return image.getbuffer()


def _write(group: h5py.Group, tree: Tree) -> None:
    for name, value in tree.items():
        if isinstance(value, list):
            value = {str(place): item for place, item in enumerate(value)}
        if isinstance(value, dict):
            _write(group.create_group(name, track_order=True), value)
        elif value is not None:
            group.create_dataset(name, data=value, fletcher32=np.size(value) > 1)


def read_tree(group: h5py.Group, *, deep: bool = True) -> Tree:
    """Return a group's datasets, and unless it is not `deep` the groups below it, by name."""
    tree = dict(group.attrs) if group.name == "/" else {}
    for name, node in group.items():
        if isinstance(node, h5py.Group):
            tree |= {name: read_tree(node)} if deep else {}
        elif node.shape is not None:
            value = node.asstr()[()] if h5py.check_string_dtype(node.dtype) else node[()]
            tree[name] = value.item() if isinstance(value, np.generic) else value
    return tree


def listed(group: Tree) -> list[Any]:
    """Return the items of what was a list."""
    return [group[str(place)] for place in range(len(group))]


def by_path(tree: Tree) -> dict[str, np.ndarray]:
    """Return the arrays of a tree's groups, under names such as "smhw/cubic"."""
    groups = {name: group for name, group in tree.items() if isinstance(group, dict)}
    return {f"{name}/{key}": group[key] for name, group in groups.items() for key in group}


@contextmanager
def open_hdf5(path: Path, *, if_damaged: str) -> Iterator[h5py.File]:
    """Yield one of a run's files for reading, or say why it cannot be read and what to do."""
    try:
        # Given a name, HDF5 refuses a file that a notebook has open with other flags or locking.
        with path.open("rb") as stream, h5py.File(stream, "r") as file:
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {version}, but this fnlhpc reads formats up to "
                    f"{FORMAT_VERSION}. Upgrade fnlhpc."
                )
            yield file
    except InputError:
        raise
    except (FileNotFoundError, NotADirectoryError):
        raise AbsentError(
            f"{path} does not exist, so {path.parent} is not a finished run. "
            f"Check the path, or make it with `fnlhpc run CONFIG --out {path.parent}`."
        ) from None
    except (OSError, KeyError, ValueError, OverflowError, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno:  # the system's, and not the library's
            raise unreadable(path, error) from error
        raise DamagedError(
            f"{path} cannot be read: it is damaged, or is not a run's ({error}). {if_damaged}"
        ) from error


def unreadable(path: Path, error: OSError) -> InputError:
    """Return the message for a file that the system withholds, and that may well be sound."""
    return InputError(
        f"{path} cannot be read: {error.strerror}. Check its permissions and its file system, and "
        "try again."
    )
