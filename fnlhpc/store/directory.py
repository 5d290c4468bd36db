"""The run directory: its files, their format version, its lock and its fingerprint."""

import io
import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.parallel import SERIAL, Communicator
from fnlhpc.store.atomic import explain_write_errors, remove_stale_temporaries, write_atomically
from fnlhpc.store.lock import hold_lock, lock_holder
from fnlhpc.store.tree import load_tree, save_tree

Tree = TypeVar("Tree")
Fingerprint = Mapping[str, str | float]

FORMAT_VERSION = 1


class RunDirectory:
    """The files of one run. Making this object touches nothing; every write is atomic."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / "config.toml"
        self.setup = self.path / "setup.h5"
        self.chunks = self.path / "chunks"
        self.progress = self.path / "progress"
        self.statistics = self.path / "statistics.h5"
        self.models = self.path / "models.h5"
        self.results = self.path / "results.json"
        self.report = self.path / "report.html"
        self.scan = self.path / "scan.json"
        self._lock = self.path / ".lock"
        self._staging = self.path / ".staging"

    def is_run(self) -> bool:
        """Return whether a run has been started here."""
        return self._lock.is_file() or self.setup.is_file()

    @contextmanager
    def lock(self, *, comm: Communicator = SERIAL, wait: bool = False) -> Iterator[None]:
        """Create the directory if need be, and keep other runs out. Root holds it for all ranks."""
        with ExitStack() as stack:
            comm.on_root(lambda: self._claim(stack, wait))
            yield

    def lock_holder(self) -> str | None:
        """Return the process that holds the lock, if one does."""
        return lock_holder(self._lock)

    def _claim(self, stack: ExitStack, wait: bool) -> None:
        with explain_write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            if any(self.path.iterdir()) and not self.is_run():
                raise InputError(
                    f"{self.path} holds files that are not a run's, and they could be "
                    "overwritten. Give --out a new or empty directory."
                )
            self._lock.touch()
            stack.enter_context(hold_lock(self._lock, wait=wait))
            remove_stale_temporaries(self._staging)

    def write(self, path: Path, content: str | bytes | memoryview) -> None:
        """Write a file under this directory, such as ``directory.report``."""
        encoded = content.encode() if isinstance(content, str) else content
        write_atomically(path, encoded, staging=self._staging)

    @contextmanager
    def create_hdf5(self, path: Path) -> Iterator[h5py.File]:
        """Yield a new HDF5 file, which appears at `path` if the block succeeds."""
        # Built in memory: the library cannot close a file cleanly once a write has failed.
        image = io.BytesIO()
        with h5py.File(image, "w", track_order=True) as file:
            file.attrs["format_version"] = FORMAT_VERSION
            yield file
        self.write(path, image.getbuffer())

    @contextmanager
    def open_hdf5(self, path: Path) -> Iterator[h5py.File]:
        """Yield one of the run's HDF5 files for reading, or say why it cannot be read."""
        if not path.is_file():
            raise InputError(
                f"{path} does not exist, so {self.path} is not a finished run. "
                f"Check the path, or make it with `fnlhpc run CONFIG --out {self.path}`."
            )
        try:
            with h5py.File(path, "r", locking=False) as file:
                if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                    raise InputError(
                        f"{path} has format {version}, but this fnlhpc reads formats up to "
                        f"{FORMAT_VERSION}. Upgrade fnlhpc."
                    )
                yield file
        except (OSError, KeyError) as error:
            raise InputError(
                f"{path} cannot be read ({error}). Restore it, or delete it and run again."
            ) from error

    def remove_report(self) -> None:
        """Delete the page, and the figures and tables that were written with it."""
        tables = [self.path / "table.csv", self.path / "table.tex"]
        for path in (self.report, *tables, *self.path.glob("figures/*.pdf")):
            path.unlink(missing_ok=True)

    def write_setup(self, setup: Any, fingerprint: Fingerprint) -> None:
        """Store the set-up. Whatever was computed from an earlier one stops counting."""
        for derived in (self.statistics, self.models, self.results):
            derived.unlink(missing_ok=True)
        self.remove_report()
        with self.create_hdf5(self.setup) as file:
            file.attrs["setup_id"] = uuid.uuid4().hex
            file["fingerprint"] = json.dumps(dict(fingerprint))
            save_tree(file.create_group("setup", track_order=True), setup)

    def read_setup(self, hint: type[Tree]) -> Tree:
        """Return the stored set-up as the type `hint`."""
        with self.open_hdf5(self.setup) as file:
            return load_tree(file["setup"], hint)

    def setup_id(self) -> str:
        """Return the token that ties chunks to the set-up that made them."""
        with self.open_hdf5(self.setup) as file:
            return file.attrs["setup_id"]

    def read_fingerprint(self) -> dict[str, str | float]:
        """Return all that shaped the statistics, by dotted key."""
        with self.open_hdf5(self.setup) as file:
            return json.loads(file["fingerprint"][()])

    def check_fingerprint(self, fingerprint: Fingerprint) -> None:
        """Refuse to mix simulations of different set-ups. A new directory accepts any.

        A list of files, keyed "name[1]", "name[2]" and so on, may grow at its end.
        """
        if not self.setup.exists():
            return
        stored = self.read_fingerprint()
        changes = [
            f"{key} (was {stored.get(key, 'unset')}, now {fingerprint.get(key, 'unset')})"
            for key in sorted({*stored, *fingerprint})
            if stored.get(key) != fingerprint.get(key) and (key in stored or key[-1] != "]")
        ]
        if changes:
            raise InputError(
                f"The simulations in {self.path} were made with other settings: "
                f"{'; '.join(changes)}. Change them back, or choose another --out."
            )

    def extend_fingerprint(self, fingerprint: Fingerprint) -> None:
        """Record the files that a checked fingerprint adds. The caller holds the lock."""
        if self.read_fingerprint() != fingerprint:
            image = io.BytesIO(self.setup.read_bytes())
            with h5py.File(image, "r+") as file:
                file["fingerprint"][()] = json.dumps(dict(fingerprint))
            self.write(self.setup, image.getbuffer())

    def write_models(self, models: Any) -> None:
        """Store the trained estimators, a dataclass or a dict."""
        with self.create_hdf5(self.models) as file:
            save_tree(file.create_group("models", track_order=True), models)

    def read_models(self, hint: type[Tree]) -> Tree:
        """Return the trained estimators as the type `hint`."""
        with self.open_hdf5(self.models) as file:
            return load_tree(file["models"], hint)

    def read_statistics(self) -> dict[str, dict[str, np.ndarray]]:
        """Return, for each kind that has simulations, its (count, ...) arrays by name."""
        with self.open_hdf5(self.statistics) as file:
            return {kind: read_arrays(group) for kind, group in file.items()}

    def gathered_counts(self) -> dict[str, int]:
        """Return the simulations in statistics.h5 by kind; none if it is absent or damaged."""
        try:
            statistics = self.read_statistics()
        except InputError:
            return {}
        return {kind: len(next(iter(arrays.values()))) for kind, arrays in statistics.items()}


def read_arrays(group: h5py.Group) -> dict[str, np.ndarray]:
    """Return every dataset below a group, by its path."""
    names: list[str] = []
    group.visit(names.append)
    return {name: node[...] for name in names if isinstance(node := group[name], h5py.Dataset)}
