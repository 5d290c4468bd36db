"""Build each kernel in ext/ for every instruction set; fnlhpc.kernels picks one at run time."""

import os
import re
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

X86_FLAGS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma"],
}
COMMON_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-wrapv", "-ffp-contract=fast"]
CHECK_BOUNDS = os.environ.get("FNLHPC_CHECK_BOUNDS") == "1"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECK_BOUNDS,
    "initializedcheck": CHECK_BOUNDS,
    "wraparound": False,
    "cdivision": True,
}


def target_architectures() -> set[str]:
    """Return what the build is for, which on macOS can be two architectures, or not the host's."""
    if asked := re.findall(r"-arch\s+(\S+)", os.environ.get("ARCHFLAGS", "")):
        return set(asked)
    machine = sysconfig.get_platform().split("-")[-1]
    return {"arm64", "x86_64"} if machine == "universal2" else {machine}


def instruction_sets(architectures: set[str]) -> dict[str, list[str]]:
    """Return the compiler flags of each build that ext/cpu.pyx may choose."""
    builds: dict[str, list[str]] = {"baseline": []}
    if architectures & {"x86_64", "amd64"}:
        # One command compiles both halves of a universal binary, and the arm64 half has no AVX.
        scope = ["-Xarch_x86_64"] if len(architectures) > 1 else []
        for name, flags in X86_FLAGS.items():
            builds[name] = [word for flag in flags for word in (*scope, flag)]
    return builds


def kernels_for(instruction_set: str, flags: list[str]) -> list[Extension]:
    """Return one extension for each .pyx file, with C sources and objects of its own."""
    extensions = [
        Extension(
            f"fnlhpc._ext.{instruction_set}.{source.stem}",
            [str(source)],
            include_dirs=["ext"],
            depends=[str(header) for header in sorted(Path("ext").glob("*.h"))],
            extra_compile_args=COMMON_FLAGS + flags,
        )
        for source in sorted(Path("ext").glob("*.pyx"))
        if source.stem != "cpu" or instruction_set == "baseline"
    ]
    # Cython's own support code, most of each module, is compiled once for the set.
    shared = f"fnlhpc._ext.{instruction_set}._support"
    support = Extension(
        shared, [f"build/{instruction_set}/_support.c"], extra_compile_args=["-O1", "-g0"]
    )
    return cythonize(
        [*extensions, support],
        shared_utility_qualified_name=shared,
        build_dir=f"build/{instruction_set}{'-checked' * CHECK_BOUNDS}",
        include_path=["ext"],
        compiler_directives=DIRECTIVES,
    )


setup(
    ext_modules=[
        kernel
        for name, flags in instruction_sets(target_architectures()).items()
        for kernel in kernels_for(name, flags)
    ],
    options={"build_ext": {"parallel": min(os.cpu_count() or 1, 8)}},
)
