"""The run directory: its files, its lock and its fingerprint."""

import io
import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.parallel import SERIAL, Communicator
from fnlhpc.store.atomic import (
    create_atomically,
    explain_write_errors,
    holds_other_files,
    remove_stale_temporaries,
    write_atomically,
)
from fnlhpc.store.hdf5 import (
    AbsentError,
    DamagedError,
    new_image,
    open_hdf5,
    read_arrays,
    unreadable,
)
from fnlhpc.store.ledger import Ledger
from fnlhpc.store.lock import hold_lock, is_signed, lock_holder
from fnlhpc.store.tree import load_tree, save_tree

Tree = TypeVar("Tree")
Fingerprint = Mapping[str, str | float]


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
        self.learning_curve = self.path / "learning_curve.json"
        self._lock = self.path / ".lock"
        self._staging = self.path / ".staging"
        self.ledger = Ledger(self.path, staging=self._staging)

    def is_run(self) -> bool:
        """Return whether a run has been started here. The files' names prove nothing."""
        with suppress(DamagedError):
            return is_signed(self._lock) or self.has_setup()
        return False

    def has_setup(self) -> bool:
        """Return whether a set-up is stored. A network file system may say no when one is."""
        with suppress(AbsentError):
            return bool(self.setup_id())
        return False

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
            self._refuse_others_files()
            self._lock.touch()
            stack.enter_context(hold_lock(self._lock, wait=wait))
            remove_stale_temporaries(self._staging)

    def _refuse_others_files(self) -> None:
        # Listed first: a rival that is starting signs the lock before it writes anything else.
        has_files = any(path not in (self._lock, self._staging) for path in self.path.iterdir())
        if (has_files or holds_other_files(self._staging)) and not self.is_run():
            raise InputError(
                f"{self.path} holds files that are not a run's, and they could be "
                "overwritten. Give --out a new or empty directory."
            )
        is_blank = not self._lock.exists() or self._lock.stat().st_size == 0
        if not is_blank and not is_signed(self._lock):
            raise InputError(
                f"{self._lock} is not a run's, and it would be overwritten. Move it elsewhere, "
                "or give --out a new or empty directory."
            )

    def write(self, path: Path, content: str | bytes | memoryview) -> None:
        """Write a file that only the run uses, such as a chunk. The rest go through `ledger`."""
        encoded = content.encode() if isinstance(content, str) else content
        write_atomically(path, encoded, staging=self._staging)

    @contextmanager
    def create_hdf5(self, path: Path) -> Iterator[h5py.File]:
        """Yield a new HDF5 file of this set-up, which appears at `path` if the block succeeds."""
        image = io.BytesIO()
        with new_image(image) as file:
            file.attrs["setup_id"] = self.setup_id()
            yield file
        self.write(path, image.getbuffer())

    def _open_setup(self) -> AbstractContextManager[h5py.File]:
        fix = "A run's simulations are void without it: restore it, or choose another --out."
        return open_hdf5(self.setup, if_damaged=fix)

    @contextmanager
    def _open_derived(self, path: Path) -> Iterator[h5py.File]:
        fix = f"`fnlhpc run CONFIG --out {self.path}` makes it again."
        with open_hdf5(path, if_damaged=fix) as file:
            if "setup_id" in file.attrs and file.attrs["setup_id"] != self.setup_id():
                raise DamagedError(f"{path} was made from another setup.h5. {fix}")
            yield file

    def write_setup(self, setup: Any, fingerprint: Fingerprint) -> None:
        """Store the set-up, unless one is there: a second would void the first one's chunks.

        The file system picks the first writer, so this holds where the lock is local to a node.
        """
        image = io.BytesIO()
        with new_image(image) as file:
            file.attrs["setup_id"] = uuid.uuid4().hex
            file["fingerprint"] = json.dumps(dict(fingerprint))
            save_tree(file.create_group("setup", track_order=True), setup)
        if create_atomically(self.setup, image.getbuffer(), staging=self._staging):
            self.remove_results()  # these can only be from a set-up that was deleted
            for derived in (self.models, self.statistics):
                derived.unlink(missing_ok=True)

    def read_setup(self, hint: type[Tree]) -> Tree:
        """Return the stored set-up as the type `hint`."""
        with self._open_setup() as file:
            return load_tree(file["setup"], hint)

    def setup_id(self) -> str:
        """Return the token that ties chunks to the set-up that made them."""
        with self._open_setup() as file:
            return file.attrs["setup_id"]

    def read_fingerprint(self) -> dict[str, str | float]:
        """Return all that shaped the statistics, by dotted key."""
        with self._open_setup() as file:
            return json.loads(file["fingerprint"][()])

    def check_fingerprint(self, fingerprint: Fingerprint) -> None:
        """Refuse to mix simulations of different set-ups.

        A list of files, keyed "name[1]", "name[2]" and so on, may grow at its end. A file's entry
        may gain digests after those that are stored.
        """
        stored = self.read_fingerprint()

        def fits(key: str) -> bool:
            was, now = stored.get(key), fingerprint.get(key)
            is_extended = was is None or str(now).startswith(f"{was} ")
            return was == now or (key.endswith("]") and is_extended)

        changes = [
            f"{key} (was {stored.get(key, 'unset')}, now {fingerprint.get(key, 'unset')})"
            for key in sorted({*stored, *fingerprint})
            if not fits(key)
        ]
        if changes:
            raise InputError(
                f"The simulations in {self.path} were made with other settings: "
                f"{'; '.join(changes)}. Change them back, or choose another --out."
            )

    def extend_fingerprint(self, fingerprint: Fingerprint) -> None:
        """Record what a checked fingerprint adds. The caller holds the lock."""
        if self.read_fingerprint() != fingerprint:
            image = io.BytesIO(self.setup.read_bytes())
            with h5py.File(image, "r+") as file:
                file["fingerprint"][()] = json.dumps(dict(fingerprint))
            self.write(self.setup, image.getbuffer())

    def write_models(self, models: Any, measured_files: Mapping[str, str] | None = None) -> None:
        """Store the trained estimators, and the digests of the maps that they are to measure."""
        with self.create_hdf5(self.models) as file:
            file["measured_files"] = json.dumps(measured_files)
            save_tree(file.create_group("models", track_order=True), models)

    def read_models(self, hint: type[Tree]) -> Tree:
        """Return the trained estimators as the type `hint`."""
        with self._open_derived(self.models) as file:
            return load_tree(file["models"], hint)

    def read_measured_files(self) -> dict[str, str] | None:
        """Return the digests of the maps behind the results, by path, if the run recorded them."""
        with self._open_derived(self.models) as file:
            return json.loads(file["measured_files"][()]) if "measured_files" in file else None

    def read_statistics(self) -> dict[str, dict[str, np.ndarray]]:
        """Return, for each kind that has simulations, its (count, ...) arrays by name."""
        with self._open_derived(self.statistics) as file:
            return {kind: read_arrays(group) for kind, group in file.items()}

    def gathered_counts(self) -> dict[str, int]:
        """Return the simulations in statistics.h5 by kind; none if it is absent or damaged."""
        try:
            statistics = self.read_statistics()
        except (AbsentError, DamagedError):
            return {}
        return {kind: len(next(iter(arrays.values()))) for kind, arrays in statistics.items()}

    def write_json(self, path: Path, value: Any) -> None:
        """Store the results, the scan or the learning curve."""
        self.ledger.replace(path, (json.dumps(value, indent=2) + "\n").encode())

    def read_json(self, path: Path) -> dict[str, Any]:
        """Return what `write_json` stored."""
        try:
            return {**json.loads(path.read_bytes())}
        except FileNotFoundError:
            raise AbsentError(f"{path} does not exist.") from None
        except OSError as error:
            raise unreadable(path, error) from error
        except (ValueError, TypeError) as error:
            raise DamagedError(f"{path} cannot be read: it is damaged ({error}).") from error

    def read_results(self) -> dict[str, Any]:
        """Return the contents of results.json."""
        try:
            return self.read_json(self.results)
        except (AbsentError, DamagedError) as error:
            raise InputError(f"{error} Run `fnlhpc train CONFIG --out {self.path}`.") from error

    def write_config(self, text: str) -> Path:
        """Store the resolved configuration, and return its path: config.toml may be the user's."""
        return self.ledger.write(self.config, text.encode())

    def write_report(self, page: str, files: Mapping[str, str | bytes]) -> None:
        """Replace the report: the figures and tables, by relative path, and last the page."""
        self._remove_report()
        for name, file in files.items():
            self.ledger.write(self.path / name, file.encode() if isinstance(file, str) else file)
        self.ledger.replace(self.report, page.encode())

    def remove_results(self) -> None:
        """Delete the results and, first, the report that shows them."""
        self._remove_report()
        self.ledger.vacate(self.results)

    def _remove_report(self) -> None:
        self.ledger.vacate(self.report)
        for path in self.ledger.files():
            if path.suffix in (".pdf", ".csv", ".tex"):
                self.ledger.remove(path)
