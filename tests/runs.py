"""Small configurations, and the command line in this process."""

import copy
import json

import numpy as np
import tomli_w
from typer.testing import CliRunner

import fnlhpc
from fnlhpc.cli.main import app

# Masked, and with noise that is uneven and that dominates the smallest scales.
SMALL = {
    "cosmology": {"preset": "wmap7"},
    "sky": {"nside": 32, "lmax": 64, "mask": {"f_sky": 0.75, "holes": 20, "hole_radius_deg": 4}},
    "channel": [{"beam_fwhm_arcmin": 120, "noise_uk_arcmin": 4000, "scan": "ecliptic"}],
    "simulations": {"gaussian": 200, "pairs": 60},
}
TINY = SMALL | {"sky": {"nside": 16, "lmax": 32}, "simulations": {"gaussian": 100, "pairs": 20}}


def changed(config, **tables):
    """Return the configuration with keys replaced, or removed where the value is None."""
    config = copy.deepcopy(config)
    for name, keys in tables.items():
        if not isinstance(keys, dict):
            config[name] = keys
            continue
        table = config["channel"][0] if name == "channel" else config.setdefault(name, {})
        table.update(keys)
        for key in [key for key, value in keys.items() if value is None]:
            del table[key]
    return config


def write(config, path):
    path.write_text(tomli_w.dumps(config))
    return path


def trained(config, out):
    """Simulate and train, sparing the report."""
    fnlhpc.simulate(config, out)
    fnlhpc.train(config, out)
    return fnlhpc.load(out)


def assert_unit_response(responses, *, pairs):
    """Hold skies' mean d(estimate)/d(f_NL) to 1, and closely enough that 1.2 could not pass.

    The `pairs` that calibrated the run scatter as these skies do.
    """
    error = np.std(responses, ddof=1) * np.sqrt(1 / len(responses) + 1 / pairs)
    assert abs(np.mean(responses) - 1) < 2.5 * error < 0.13, (np.mean(responses), error)


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def json_of(*arguments):
    result = command(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments):
    """Return the one message of a command that must exit 2."""
    result = command(*arguments)
    assert result.exit_code == 2, result.output
    assert not result.stdout
    assert "Traceback" not in result.stderr
    return result.stderr[result.stderr.index("Error") :]
