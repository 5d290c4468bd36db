"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import healpy as hp
import pytest

import fnlhpc
from fnlhpc.sky.standin import generate_mask

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.fixture(scope="module")
def first_analysis(tmp_path_factory):
    """Follow the first analysis on a small map, and return the folder and what was printed."""
    folder, page = tmp_path_factory.mktemp("manual"), ROOT / "docs" / "first-analysis.md"
    channel = {"beam_fwhm_arcmin": 60, "noise_uk_arcmin": 450}
    sky = fnlhpc.MockSkies({"sky": {"nside": 32}, "channel": channel}).sky(fnl=0, seed=0)
    hp.write_map(folder / "sky.fits", sky)
    hp.write_map(folder / "mask.fits", generate_mask(32, f_sky=0.8, holes=5, hole_radius_deg=4))
    (folder / "mine.toml").write_text(blocks(page, "toml")[0], "utf-8")
    shell = subprocess.run(
        ["bash", "-e", "-c", "".join(blocks(page, "sh"))],
        cwd=folder,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert shell.returncode == 0, shell.stderr
    return folder, shell.stdout


def test_the_first_analysis_gives_what_it_promises(first_analysis):
    folder, printed = first_analysis
    assert len(re.findall(r"^f_NL = .* 95% interval .*\(matched/nn\)$", printed, re.M)) == 3
    assert "DIR2 − DIR1" in printed
    assert (folder / "runs" / "mine" / "report.html").is_file()


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(first_analysis, page, monkeypatch):
    monkeypatch.chdir(first_analysis[0])
    exec(compile("".join(blocks(page, "python")), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
