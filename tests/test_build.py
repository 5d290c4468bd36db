"""The instruction sets that setup.py builds, and their flags, on platforms other than this one."""

import runpy
import sysconfig
from pathlib import Path

import Cython.Build
import pytest
import setuptools

ROOT = Path(__file__).resolve().parents[1]


def ring_flags(monkeypatch, platform, archflags=""):
    """Return the compiler flags of ext/rings.pyx by instruction set."""
    asked = {}
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("ARCHFLAGS", archflags)
    monkeypatch.setattr(sysconfig, "get_platform", lambda: platform)
    monkeypatch.setattr(Cython.Build, "cythonize", lambda extensions, **_: extensions)
    monkeypatch.setattr(setuptools, "setup", asked.update)
    runpy.run_path("setup.py")
    return {
        extension.name.split(".")[2]: extension.extra_compile_args
        for extension in asked["ext_modules"]
        if extension.name.endswith(".rings")
    }


@pytest.mark.parametrize(
    ("platform", "archflags"),
    [
        ("linux-x86_64", ""),
        ("freebsd-14.1-RELEASE-amd64", ""),
        ("macosx-10.9-universal2", "-arch x86_64"),
        ("macosx-11.0-arm64", "-arch x86_64"),
    ],
)
def test_an_x86_build_has_every_instruction_set(monkeypatch, platform, archflags):
    flags = ring_flags(monkeypatch, platform, archflags)
    assert "-mavx2" in flags["avx2"]
    assert "-mavx512f" in flags["avx512"]
    assert not any(flag.startswith("-m") for flag in flags["baseline"])
    assert "-Xarch_x86_64" not in flags["avx2"]  # GCC does not know it


@pytest.mark.parametrize(
    ("platform", "archflags"),
    [("linux-aarch64", ""), ("macosx-11.0-arm64", ""), ("macosx-10.9-x86_64", "-arch arm64")],
)
def test_an_arm_build_has_the_baseline_alone(monkeypatch, platform, archflags):
    assert list(ring_flags(monkeypatch, platform, archflags)) == ["baseline"]


@pytest.mark.parametrize(
    ("platform", "archflags"),
    [("macosx-10.9-universal2", ""), ("macosx-11.0-arm64", "-arch arm64 -arch x86_64")],
)
def test_a_universal_build_keeps_avx_to_its_x86_half(monkeypatch, platform, archflags):
    flags = ring_flags(monkeypatch, platform, archflags)
    for words in (flags["avx2"], flags["avx512"]):
        before_x86_flags = [words[i - 1] for i, word in enumerate(words) if word.startswith("-m")]
        assert set(before_x86_flags) == {"-Xarch_x86_64"}
