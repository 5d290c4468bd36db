import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from pydantic import BaseModel

from fnlhpc.config import schema
from fnlhpc.config.load import dump_config, load_config, preset_names, preset_text
from fnlhpc.errors import InputError
from fnlhpc.files.patterns import expand

DOCS = Path(__file__).parents[2] / "docs"
TEXT = '# µK\n[sky]\nnside = 64\nmask = "in/mask.fits"\n\n[[channel]]\nbeam_fwhm_arcmin = 21.5\n'


def refusal(source):
    with pytest.raises(InputError) as caught:
        load_config(source)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def write(folder, text, encoding="utf-8"):
    path = folder / "run.toml"
    path.write_bytes(text.encode(encoding))
    return path


def test_paths_are_relative_to_the_file(tmp_path):
    assert load_config(write(tmp_path, TEXT)).sky.mask == tmp_path / "in" / "mask.fits"


def test_a_presets_paths_are_relative_to_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config("wmap7").channel[5].beam.parent == tmp_path / "data" / "wmap7"


def test_a_folder_named_like_a_preset_does_not_hide_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo").mkdir()
    assert load_config("demo").sky.nside == 128


def test_patterns_work_in_a_folder_with_brackets_in_its_name(tmp_path):
    folder = tmp_path / "run [2]"
    folder.mkdir()
    (folder / "a.fits").touch()
    config = load_config(write(folder, TEXT + '[simulations]\nmaps = "*.fits"'))
    assert expand(config.simulations.maps) == [folder / "a.fits"]
    assert load_config(write(tmp_path, dump_config(config))) == config


@pytest.mark.parametrize("name", preset_names())
def test_presets_load_from_their_printed_text_and_from_their_dump(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config(name)
    assert load_config(write(tmp_path, preset_text(name))) == config
    (tmp_path / "elsewhere").mkdir()
    assert load_config(write(tmp_path / "elsewhere", dump_config(config))) == config


def test_wmap7_is_the_papers_analysis_on_other_channels():
    paper, real = load_config("paper"), load_config("wmap7")
    assert real.model_copy(update={"sky": paper.sky, "channel": paper.channel}) == paper
    assert [paper.options(name).fnl_range for name in ("smhw", "hw", "matched")] == [76, 120, None]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT, "utf-8-sig"),
        (TEXT.replace("\n", "\r\n"), "utf-8"),
        (TEXT.replace('"in/mask.fits"', r"'in\mask.fits'"), "utf-8"),
        (TEXT.replace("in/mask", r"in\\mask"), "utf-8"),
        (TEXT.replace("[[channel]]", "[channel]"), "utf-8"),
    ],
)
def test_other_ways_of_saving_read_the_same(text, encoding, tmp_path):
    assert load_config(write(tmp_path, text, encoding)) == load_config(write(tmp_path, TEXT))


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (TEXT, "utf-16", "saved as UTF-8"),
        (TEXT[5:], "utf-16-le", "save it as UTF-8"),
        (TEXT, "cp1252", "saved as UTF-8"),
        (TEXT.replace('"in/mask.fits"', "“in/mask.fits”"), "utf-8", "line 4.*curly quotes"),
        (TEXT.replace("in/mask", r"in\mask"), "utf-8", "forward slashes"),
        (TEXT.replace("in/mask", r"in\new"), "utf-8", "sky.mask .* forward slashes"),
        (TEXT.replace("21.5", "21,5"), "utf-8", "decimal point"),
        (TEXT.replace('"', ""), "utf-8", "in double quotes"),
        (TEXT + "pixel_window = False", "utf-8", "lower case"),
        (TEXT.replace("= 64", "=\u00a064"), "utf-8", "not ASCII"),
        (TEXT + "beam_fwhm_arcmin = 3\n", "utf-8", "each key once"),
        (TEXT + "[analysis]\nsmhw_scales_arcmin = [60, 90,5]", "utf-8", "90,5 in smhw_scales"),
        (TEXT + "[analysis]\nsmhw_scales_arcmin = [2,5, 10]", "utf-8", "2,5 in smhw_scales"),
        (TEXT + "[analysis]\nsmhw_scales_arcmin = [2,50, 4,50]", "utf-8", "2,50 in smhw_scales"),
        ("", "utf-8", r"no \[\[channel\]\]"),
    ],
)
def test_bad_text_is_refused_with_its_cause(text, encoding, cause, tmp_path):
    assert re.search(f"run.toml: .*{cause}", refusal(write(tmp_path, text, encoding)))


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        ("sky", {"nsdie": 64}, "unknown key sky.nsdie; did you mean nside?"),
        ("sky", {"mask": {"fsky": 0.7}}, "unknown key sky.mask.fsky; did you mean f_sky?"),
        ("sky", {"seed": 2}, "it belongs at the top"),
        ("sky", {"zzz": 2}, "the keys here are nside, lmax"),
        ("channel", {"noise": 3}, "channel[1].noise; did you mean noise_"),
        ("channel", {"lmax": 3}, "it belongs under [sky]"),
        ("cosmology", {"h0": 70}, "did you mean H0?"),
        ("simulation", {}, "did you mean simulations?"),
        ("sky", {"nside": 100}, "sky.nside should be a power of two from 8 to 2048, not 100"),
        ("sky", {"nside": 4096}, "from 8 to 2048"),
        ("sky", {"nside": -64}, "from 8 to 2048"),
        ("sky", {"nside": None}, "sky.nside is missing"),
        ("sky", {"lmax": 177}, "at most 176"),
        ("sky", {"lmin": 128}, "not below lmax = 128"),
        ("sky", {"lmin": 1}, "sky.lmin should be at least 2, not 1"),
        ("sky", {"mask": {}}, "sky.mask.f_sky is missing"),
        ("sky", {"mask": 3}, "sky.mask should be a file name"),
        ("sky", {"mask_column": "T"}, "describes a mask file"),
        ("cosmology", {"preset": "wmap9"}, "should be 'wmap7' or 'planck2018', not 'wmap9'"),
        ("cosmology", {"H0": 0.7}, "cosmology.H0 should be at least 20"),
        ("channel", {"noise_uk_arcmin": float("nan")}, "should be a finite number"),
        ("channel", {"beam_fwhm_arcmin": float("inf")}, "should be a finite number"),
        ("channel", {"beam_fwhm_arcmin": True}, "not true or false"),
        ("channel", {"beam_fwhm_arcmin": "1 deg"}, "should be a valid number, not '1 deg'"),
        ("channel", {"beam_fwhm_arcmin": None}, "channel[1] has no beam"),
        ("channel", {"beam": "b.txt"}, "beam_fwhm_arcmin and beam contradict"),
        ("channel", {"noise_uk_arcmin": 1, "variance": "v"}, "and variance contradict"),
        ("channel", {"noise_uk_arcmin": 1, "hits": "h", "scan": "ecliptic"}, "and scan contradict"),
        ("channel", {"hits": "h"}, "hits needs noise_uk_arcmin or sigma0"),
        ("channel", {"beam_column": 2}, "beam_column needs beam"),
        ("channel", {"beam_table": 0}, "a name in quotes or a number from 1"),
        ("channel", {"noise_spectrum_unit": "K^2"}, "noise_spectrum_unit needs noise_spectrum"),
        ("channel", {"sigma0": 3}, "sigma0 needs map or hits"),
        ("channel", {"unit": "MJy/sr"}, 'channel[1].unit should be "K", "mK" or "uK"'),
        ("simulations", {"pairs": -1}, "at least 0"),
        ("simulations", {"pairs": 2.5}, "valid integer"),
        ("simulations", {"alm_gaussian": "*"}, "give both or neither"),
        ("simulations", {"unit": "K"}, "describes maps or noise_maps"),
        ("simulations", {"noise_maps": "*", "lensing_isw": False}, "lensing_isw describes maps"),
        ("analysis", {"wavelets": "smhw"}, "square brackets"),
        ("analysis", {"wavelets": []}, "from 1 to 30"),
        ("analysis", {"wavelets": ["hw", "hw"]}, "lists 'hw' twice"),
        ("analysis", {"wavelets": ["hw", "needlet"]}, "analysis.wavelets[2] should be 'matched'"),
        ("analysis", {"hw_levels": 7}, "halves only 6 times"),
        ("network", {"fnl_range": {"smwh": 3}}, "network.fnl_range.smwh should be 'matched'"),
        ("network", {"fnl_range": 0}, "network.fnl_range should be above 0"),
        ("contaminants", {"point_sources": "yes"}, "point_sources should be 'fit'"),
        ("contaminants", {"template_unit": "K"}, "needs template"),
    ],
)
def test_mistakes_name_the_key_and_the_cause(table, keys, message):
    tables = {"sky": {"nside": 64}, "channel": {"beam_fwhm_arcmin": 20}}
    assert message in refusal(tables | {table: tables.get(table, {}) | keys})


def test_channels_have_maps_together_or_not_at_all():
    channels = [{"map": "a.fits", "beam_fwhm_arcmin": 1}, {"beam_fwhm_arcmin": 1}]
    assert "channel[2] has no map" in refusal({"channel": channels})


def test_unknown_sources_are_refused(tmp_path):
    assert "did you mean wmap7-like?" in refusal("wmap7_like")
    assert "readable TOML file" in refusal(tmp_path)
    with pytest.raises(InputError, match="the presets are demo, "):
        preset_text("../errors")


def test_dictionaries_may_hold_numpy_values_and_paths():
    config = load_config(
        {
            "sky": {"nside": np.int64(64)},
            "channel": [{"beam": Path("b.txt"), "noise_uk_arcmin": np.float32(2), "unit": "µK"}],
            "analysis": {"smhw_scales_arcmin": np.array([10.0, 20.0])},
        }
    )
    assert load_config(tomllib.loads(dump_config(config))) == config
    assert (config.limits_at(64), config.channel[0].unit) == ([(2, 128)], "uK")


@pytest.mark.parametrize("page", ["configuration.md", "files.md"])
def test_the_manuals_examples_load(page, tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)
    assert examples
    assert all(load_config(write(tmp_path, text)).channel for text in examples)


def test_the_manual_lists_every_key_and_preset():
    page = (DOCS / "configuration.md").read_text("utf-8")
    tables = [t for t in vars(schema).values() if isinstance(t, type) and issubclass(t, BaseModel)]
    names = {key for table in tables for key in table.model_fields} | set(preset_names())
    assert [name for name in names if not re.search(rf"`\[*{name}\]*`", page)] == []


def test_loading_a_configuration_imports_no_slow_library(tmp_path):
    path = write(tmp_path, TEXT + 'unit = "mK"\n[analysis]\nsmhw_scales_arcmin = [60,90]')
    code = "import sys, fnlhpc.config.load as c; c.load_config(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"numpy", "astropy"} & set(modules)


@pytest.mark.parametrize(
    "scales", ["[10,20, 30]", "[30, 20,10]", "[20,10,30]", "[2,5,10]", "[2,5,15, 30]", "[2,5, 7.5]"]
)
def test_a_list_may_be_spaced_freely(scales, tmp_path):
    config = load_config(write(tmp_path, f"{TEXT}[analysis]\nsmhw_scales_arcmin = {scales}"))
    assert list(config.analysis.smhw_scales_arcmin) == json.loads(scales)
