"""The run directory: its files, its lock and its fingerprint."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py

from fnlhpc.communicator import SERIAL, Communicator
from fnlhpc.errors import InputError
from fnlhpc.files import atomic
from fnlhpc.store import hdf5
from fnlhpc.store.hdf5 import AbsentError, DamagedError, Tree
from fnlhpc.store.ledger import Ledger
from fnlhpc.store.lock import hold_lock, is_signed, lock_holder


class RunDirectory:
    """The files of one run. Making this object touches nothing; every write is atomic."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / "config.toml"
        self.setup = self.path / "setup.h5"
        self.inputs = self.path / "inputs"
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
        with atomic.explain_write_errors(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            self._refuse_others_files()
            self._lock.touch()
            stack.enter_context(hold_lock(self._lock, wait=wait))
            atomic.remove_stale_temporaries(self._staging)

    def _refuse_others_files(self) -> None:
        # Listed first: a rival that is starting signs the lock before it writes anything else.
        has_files = any(path not in (self._lock, self._staging) for path in self.path.iterdir())
        if (has_files or atomic.holds_other_files(self._staging)) and not self.is_run():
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
        atomic.write_atomically(path, encoded, staging=self._staging)

    def read(self, path: Path, *, deep: bool = True) -> Tree:
        """Return setup.h5, statistics.h5 or models.h5, or only its top level if not `deep`."""
        fix = f"`fnlhpc run CONFIG --out {self.path}` makes it again."
        if path == self.setup:
            fix = "A run's simulations are void without it: restore it, or choose another --out."
        with hdf5.open_hdf5(path, if_damaged=fix) as file:
            if path != self.setup and file.attrs.get("setup_id") not in (None, self.setup_id()):
                raise DamagedError(f"{path} was made from another setup.h5. {fix}")
            return hdf5.read_tree(file, deep=deep)

    @contextmanager
    def create(self, path: Path, tree: Tree) -> Iterator[h5py.File]:
        """Yield a new file of this set-up with `tree` in it. It appears if the block succeeds."""
        header, image = self.read(self.setup, deep=False), io.BytesIO()
        with hdf5.new_file(image, tree | {name: header[name] for name in hdf5.ATTRIBUTES}) as file:
            yield file
        self.write(path, image.getbuffer())

    def write_setup(self, tree: Tree) -> None:
        """Store the set-up, unless one is there: a second would void the first one's chunks.

        The file system picks the first writer, so this holds where the lock is local to a node.
        """
        if atomic.create_atomically(self.setup, hdf5.encode(tree), staging=self._staging):
            self.remove_results()  # these can only be from a set-up that was deleted
            for derived in (self.models, self.statistics):
                derived.unlink(missing_ok=True)

    def setup_id(self) -> str:
        """Return the token that ties chunks to the set-up that made them."""
        return self.read(self.setup, deep=False)["setup_id"]

    def read_fingerprint(self) -> dict[str, str]:
        """Return all that shaped the statistics, by dotted key."""
        return json.loads(self.read(self.setup, deep=False)["fingerprint"])

    def refuse_changes(self, stored: Mapping[str, str], now: Mapping[str, str]) -> None:
        """Refuse to mix the simulations of two fingerprints.

        A list of files, keyed "name[1]", "name[2]" and so on, may grow at its end.
        """
        changes = [
            f"{key} (was {stored.get(key, 'unset')}, now {now.get(key, 'unset')})"
            for key in sorted({*stored, *(key for key in now if not key.endswith("]"))})
            if stored.get(key) != now.get(key)
        ]
        if changes:
            raise InputError(
                f"The simulations in {self.path} were made with other settings: "
                f"{'; '.join(changes)}. Change them back, or choose another --out."
            )

    def extend_fingerprint(self, fingerprint: Mapping[str, str]) -> None:
        """Record the files that a checked fingerprint adds. The caller holds the lock."""
        if self.read_fingerprint() != fingerprint:
            tree = self.read(self.setup) | {"fingerprint": json.dumps(fingerprint)}
            self.write(self.setup, hdf5.encode(tree))

    def gathered_counts(self) -> dict[str, int]:
        """Return the simulations in statistics.h5 by kind; none if it is absent or damaged."""
        try:
            kinds = self.read(self.statistics).items()
        except (AbsentError, DamagedError):
            return {}
        return {k: len(v["checks"]["band_power"]) for k, v in kinds if isinstance(v, dict)}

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
            raise hdf5.unreadable(path, error) from error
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
            is_in_report = path.parent in (self.path, self.path / "figures")
            if is_in_report and path.suffix in (".pdf", ".csv", ".tex"):
                self.ledger.remove(path)
