"""Build each kernel in ext/ for every instruction set; fnlhpc.kernels picks one at run time."""

import os
import platform
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw", "-mfma"]

COMMON_FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-wrapv", "-ffp-contract=fast"]
CHECK_BOUNDS = os.environ.get("FNLHPC_CHECK_BOUNDS") == "1"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECK_BOUNDS,
    "initializedcheck": CHECK_BOUNDS,
    "wraparound": False,
    "cdivision": True,
}


def kernels_for(instruction_set: str) -> list[Extension]:
    """Return one extension for each .pyx file, with C sources and objects of its own."""
    extensions = [
        Extension(
            f"fnlhpc._ext.{instruction_set}.{source.stem}",
            [str(source)],
            include_dirs=["ext"],
            depends=[str(header) for header in sorted(Path("ext").glob("*.h"))],
            extra_compile_args=COMMON_FLAGS + INSTRUCTION_SETS[instruction_set],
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
    ext_modules=[kernel for name in INSTRUCTION_SETS for kernel in kernels_for(name)],
    options={"build_ext": {"parallel": min(os.cpu_count() or 1, 8)}},
)
