"""The manual's examples run, those of release 0.1.0 still do, and the links lead somewhere."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from typer.testing import CliRunner

import fnlhpc
from fnlhpc.cli.main import app

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]

# Stands in for saving the bank in the package and adding it to NAMES, so that the tree stays clean.
WITH_THE_EXAMPLE_BANK = """
from fnlhpc.wavelets import banks
banks.__path__.append(".")
banks.NAMES += ("dog",)
from fnlhpc.cli.main import main
main()
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def follow(line):
    """Run a line of shell, and return what it prints. Staying in this process saves the imports."""
    program, *arguments = shlex.split(line)
    if program != "fnlhpc":
        return subprocess.check_output(line, shell=True, text=True)
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory, shared_data):
    """Follow the tutorial with fewer simulations, and return its folder and what was printed."""
    folder, page = tmp_path_factory.mktemp("manual") / "checkout", DOCS / "tutorial.md"
    folder.mkdir()
    (folder.parent / "shared").symlink_to(shared_data.parent)
    (config,) = blocks(page, "toml")
    config = config.replace("gaussian = 1000", "gaussian = 100")
    config = config.replace("pairs = 200", "pairs = 20")
    (folder / "wmap.toml").write_text(config, "utf-8")
    (folder / "three.toml").write_text(blocks(DOCS / "shapes.md", "toml")[0], "utf-8")
    commands = blocks(page, "sh") + blocks(DOCS / "shapes.md", "sh")
    with chdir(folder), patch.dict(os.environ):  # the commands set thread counts there
        return folder, "".join(map(follow, "".join(commands).splitlines()))


def test_the_tutorial_gives_what_it_promises(tutorial):
    folder, printed = tutorial
    assert len(re.findall(r"^f_NL = .* 95% interval .*\(matched/nn\)$", printed, re.M)) == 3
    assert "DIR2 − DIR1" in printed
    assert "Equilateral: f_NL = " in printed
    assert (folder / "runs" / "wmap" / "report.html").is_file()
    result = fnlhpc.load(folder / "runs" / "wmap").results
    assert result.bound == pytest.approx(41.5, abs=0.05)
    assert result.sigma == pytest.approx(40.7, abs=3 * result.sigma_error)
    # The linear term of 100 skies has a Monte Carlo error of about 0.08σ.
    assert result.fnl == pytest.approx(11.5, abs=0.2 * result.sigma)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(tutorial, page, monkeypatch):
    monkeypatch.chdir(tutorial[0])
    exec(compile("".join(blocks(page, "python")), page.name, "exec"), {})


def test_the_example_bank_runs_and_nears_the_bound(tmp_path):
    page = DOCS / "extending.md"
    (tmp_path / "dog.py").write_text(blocks(page, "python")[0], "utf-8")
    (tmp_path / "dog.toml").write_text(blocks(page, "toml")[0], "utf-8")
    for line in blocks(page, "sh")[0].splitlines():
        command = [sys.executable, "-c", WITH_THE_EXAMPLE_BANK, *shlex.split(line)[1:]]
        subprocess.run(command, cwd=tmp_path, check=True)
    results = json.loads((tmp_path / "runs" / "dog" / "results.json").read_text("utf-8"))
    assert list(results["estimators"]) == ["dog/nn", "dog/wls"]
    assert results["estimators"]["dog/nn"]["sigma"] == pytest.approx(results["bound"], rel=0.25)


def test_the_released_python_examples_run(tutorial, monkeypatch):
    monkeypatch.chdir(tutorial[0])
    results = fnlhpc.run("wmap.toml", "runs/wmap")
    answer = results["estimators"][results["headline"]]
    assert answer["interval95"][0] < answer["fnl"] < answer["interval95"][1]
    assert fnlhpc.forecast("wmap.toml")["sigma"] == pytest.approx(results["bound"])

    skies = fnlhpc.MockSkies("wmap.toml")
    sky = skies.sky(fnl=50, seed=0)
    found = fnlhpc.load("runs/wmap").estimate(sky, unit="uK", lensing_isw=False)
    assert abs(found["estimators"]["matched/nn"]["fnl"] - 50) < 4 * answer["sigma"]

    statistics = fnlhpc.WaveletStatistics(results["nside"], "smhw", mask=skies.mask)
    third_moments, variances = statistics.moments(sky)
    assert statistics(sky).shape == third_moments.shape == (680,)
    assert variances.shape == (15,)
    assert statistics.triples.shape == (680, 3)


def test_the_released_masking_example_runs():
    from fnlhpc.wavelets.dipole import plan_dipole, remove_dipole
    from fnlhpc.wavelets.inpaint import inpaint, plan_inpainting

    nside = 64
    sky = np.random.default_rng(1).normal(size=12 * nside**2)
    mask = np.ones(sky.size, bool)
    mask[20_000:29_000] = False

    clean = remove_dipole(plan_dipole(mask, nside), sky)
    inpaint(plan_inpainting(mask, nside), clean)
    assert clean[~mask].all()


def test_the_released_healpix_wavelet_example_runs():
    from fnlhpc.wavelets import healpix

    nside, levels = 64, 4
    rng = np.random.default_rng(1)
    mask = np.ones(12 * nside**2, bool)

    plan = healpix.plan_pyramid(mask, nside, levels=levels)
    energy = healpix.noise_energy(plan, (rng.normal(size=mask.size) for _ in range(20)))
    moments = healpix.measure(plan, rng.normal(size=mask.size), energy)
    assert moments.cubic.shape == (1, 1, 49)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http|\\)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
