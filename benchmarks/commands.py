"""Whole processes, as a user starts them."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from benchmarks.stages import stand_in
from benchmarks.timing import Row
from fnlhpc.config.load import preset_text

_BIN = Path(sys.executable).parent
# Linux charges a child with its parent's peak memory, so a small interpreter starts each command.
_REPORT_PEAK = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float  # of the largest process


def fnlhpc(folder: Path, *arguments: object, ranks: int = 1) -> Cost:
    launcher = [shutil.which("mpiexec", path=f"{_BIN}:{os.environ['PATH']}"), "-n", ranks]
    command = [*launcher * (ranks > 1), sys.executable, "-m", "fnlhpc", *arguments]
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_NUM_THREADS")}
    start = time.perf_counter()
    job = subprocess.run(
        [sys.executable, "-S", "-c", _REPORT_PEAK, *map(str, command)],
        cwd=folder,
        env=environment | {"FNLHPC_CACHE": str(folder / "cache")},
        capture_output=True,
        text=True,
    )
    if job.returncode:
        raise RuntimeError(job.stderr)
    return Cost(time.perf_counter() - start, int(job.stdout) * 1024 / 1e9)


def _write(folder: Path, tables: dict[str, Any], **simulations: int) -> str:
    tables = tables | {"simulations": tables["simulations"] | simulations}
    (folder / "run.toml").write_text(tomli_w.dumps(tables))
    return "run.toml"


def command_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = _write(folder, stand_in() | {"analysis": {"wavelets": ["matched"]}})
        stages = [fnlhpc(folder, s, config, "--out", "m", ranks=2) for s in ("simulate", "train")]
        total = sum(stage.seconds for stage in stages)
        yield Row("wmap7-like, matched only, cold cache, simulate and train", total, "s", 180)

        config = _write(folder, stand_in(), gaussian=0, pairs=0)
        fnlhpc(folder, "simulate", config, "--out", "empty")
        config, costs = _write(folder, stand_in(), gaussian=160, pairs=24), {}
        for ranks, threads in ((1, 1), (2, 1), (1, 2)):
            out = shutil.copytree(folder / "empty", folder / f"on-{ranks}-{threads}")
            options = ["--out", out, "--threads", threads]
            costs[ranks, threads] = fnlhpc(folder, "simulate", config, *options, ranks=ranks)
        for label, key, target in (("ranks", (2, 1), 1.85), ("threads", (1, 2), 1.7)):
            gain = costs[1, 1].seconds / costs[key].seconds
            yield Row(f"simulate, 2 {label} against 1", gain, "×", target, higher_is_better=True)
        peak = max(
            costs[2, 1].peak_gb, fnlhpc(folder, "train", config, "--out", out, ranks=2).peak_gb
        )
        yield Row("memory a rank, three wavelets", peak, "GB", 0.6)

        fnlhpc(folder, "mock", config, "--out", "sky.fits")
        times = [fnlhpc(folder, "estimate", out, "sky.fits").seconds for _ in range(3)]
        yield Row("estimate on one map, three wavelets", min(times), "s", 4)
        yield Row("--help", min(fnlhpc(folder, "--help").seconds for _ in range(5)), "s", 0.4)


def growth_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, costs = Path(name), []
        for factor in (0, 0, 1, 10):  # the first fills the cache, and the second is the fixed cost
            config = _write(folder, stand_in(128, 256), gaussian=200 * factor, pairs=40 * factor)
            out = folder / f"run-{len(costs)}"
            costs.append(fnlhpc(folder, "simulate", config, "--out", out, ranks=2))
        _, fixed, few, many = costs
        ratio = (many.seconds - fixed.seconds) / (few.seconds - fixed.seconds)
        yield Row("ten times the simulations: time, less set-up", ratio, "×")
        yield Row("ten times the simulations: added memory", many.peak_gb - few.peak_gb, "GB")
        yield Row("their statistics.h5", (out / "statistics.h5").stat().st_size / 1e9, "GB")


def planck_rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = _write(folder, tomllib.loads(preset_text("planck-like")), gaussian=1, pairs=1)
        cost = fnlhpc(folder, "simulate", config, "--out", "planck", "--threads", 1)
        yield Row("planck-like: memory to set up and simulate", cost.peak_gb, "GB", 4)
