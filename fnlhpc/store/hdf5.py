"""HDF5 files, made in memory and read without the library's own file handling."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np

from fnlhpc.errors import InputError

FORMAT_VERSION = 1


class AbsentError(InputError):
    """A file that the run has yet to write."""


class DamagedError(InputError):
    """A file whose bytes can be read, and are not what a run writes."""


def new_image(image: io.BytesIO) -> h5py.File:
    """Return an empty file in memory: the library cannot close one on disk after a failed write."""
    file = h5py.File(image, "w", track_order=True)
    file.attrs["format_version"] = FORMAT_VERSION
    return file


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


def read_arrays(group: h5py.Group) -> dict[str, np.ndarray]:
    """Return every dataset below a group, by its path."""
    names: list[str] = []
    group.visit(names.append)
    return {name: node[...] for name in names if isinstance(node := group[name], h5py.Dataset)}
