import os
from pathlib import Path

import pytest

from fnlhpc.cluster.doctor import diagnose, format_findings
from tests.launch import MPIEXEC


@pytest.fixture(autouse=True)
def only_our_launcher(monkeypatch):
    monkeypatch.setenv("PATH", str(Path(MPIEXEC).parent))


def test_a_sound_installation():
    text = format_findings(diagnose())
    assert "joined 2 ranks" in text
    assert text.endswith("No problem found.")


def test_the_launcher_of_another_mpi_and_a_wrong_instruction_set(tmp_path, monkeypatch):
    foreign = tmp_path / "mpiexec"
    foreign.write_text('#!/bin/sh\nshift 2\nOMPI_COMM_WORLD_SIZE=2 exec "$@"\n')
    foreign.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("FNLHPC_ISA", "sse9")
    problems = {finding.topic: finding.problem for finding in diagnose() if finding.problem}
    assert set(problems) == {"launcher", "instruction set"}
    assert f"{foreign} did not join 2 ranks" in problems["launcher"]


def test_open_mpis_own_refusal_is_quoted(tmp_path, monkeypatch):
    refusing = tmp_path / "mpiexec"
    refusing.write_text(
        "#!/bin/sh\nprintf '%s\\n' ----- 'Not as root.' Advice. ----- >&2; exit 1\n"
    )
    refusing.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert "The trial said: Not as root." in format_findings(diagnose())


def test_a_launcher_without_a_library(monkeypatch):
    monkeypatch.setenv("MPI4PY_LIBMPI", "/nonexistent")
    assert "finds no library" in format_findings(diagnose())
