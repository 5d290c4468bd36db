import io
from types import SimpleNamespace

from fnlhpc import progress
from fnlhpc.progress import Progress


def test_a_batch_log_gets_few_plain_lines_with_the_time_left(monkeypatch, capsys):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with Progress("Simulating", 1100, done=100) as bar:
        for step in range(1, 1001):
            clock.now = float(step)
            bar.update(100 + step)
    out, err = capsys.readouterr()
    lines = err.splitlines()
    assert out == ""
    assert lines[:2] == ["Simulating: 100/1100", "Simulating: 110/1100, 16 min left"]
    assert lines[-1] == "Simulating: 1100/1100 in 17 min"
    assert len(lines) < 12


def test_a_terminal_gets_a_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    with Progress("Training", 4) as bar:
        bar.update(2)
    assert "━" in terminal.getvalue()
    assert "s left" in terminal.getvalue()


def test_other_ranks_are_silent(capsys):
    with Progress("Training", 4, comm=SimpleNamespace(rank=1)) as bar:
        bar.update(4)
    assert capsys.readouterr() == ("", "")
