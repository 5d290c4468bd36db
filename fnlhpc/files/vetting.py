"""Refuse users' own simulations that would give a wrong error bar or a wrong response."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice

import numpy as np

from fnlhpc.config.schema import Config
from fnlhpc.diagnostics.polarisation import wrong_sign
from fnlhpc.diagnostics.power import PowerModel
from fnlhpc.diagnostics.repeats import find_repeat
from fnlhpc.diagnostics.scales import signal_mismatch
from fnlhpc.diagnostics.verdict import SIGNIFICANT, TOLERANCE
from fnlhpc.errors import InputError
from fnlhpc.files.observed import read_each_channel
from fnlhpc.files.simulations import OwnSimulator, simulation_files
from fnlhpc.sky.realisation import GAUSSIAN, PAIR, Realisation
from fnlhpc.sky.streams import stream
from fnlhpc.theory.cubic import least_squares
from fnlhpc.wavelets.analyser import Analyser
from fnlhpc.wavelets.setup import Setup
from fnlhpc.wavelets.sphere import MaskedSphere
from fnlhpc.wavelets.statistics import Statistics

_FEWEST_PAIRS, _MOST_PAIRS = 6, 40
_CLEAR = 3.0  # standard errors
_LEAST_SCATTER = 0.02  # of one pair's response over ours, lest a few pairs agree by luck


def refuse_misleading_files(
    config: Config, power: PowerModel, kinds: Mapping[str, Statistics]
) -> None:
    """Judge one field's statistics of users' files against those of our own skies, by kind."""
    table, modes = config.simulations, f"{power.group}/modes"
    if modes in kinds["pair"].arrays:
        gaussian, pairs = (kinds[kind].arrays[modes] for kind in ("gaussian", "pair"))
        if keys := table.given("maps", "noise_maps"):
            # A pair's non-Gaussian part holds no noise, so it repeats nothing of these files.
            _refuse_repeats(config, keys, gaussian[:, 0], pairs[:, 1])
        if table.alm_gaussian:
            _refuse_repeats(config, ["alm_gaussian"], pairs[:, 0], gaussian[:, 0])
    if table.maps:
        theirs, ours = power.measured(kinds["gaussian"]), power.measured(kinds["pair"])
        if problem := signal_mismatch(theirs, ours, power, noise_is_known=bool(table.noise_maps)):
            raise InputError(
                "simulations.maps do not hold the signal that the configuration describes, so the "
                f"response to f_NL would be wrong: {power.prefix}{problem}"
            )


def refuse_negated_u(config: Config, setup: Setup) -> None:
    """Refuse the first of users' own maps, or any one channel's, if its U has the wrong sign."""
    skies = {}
    if config.simulations.maps and config.simulations.gaussian:
        first = OwnSimulator(setup.survey, setup.factors, config).realise(GAUSSIAN, 0).gaussian
        skies["simulations.maps"] = first
    channels = read_each_channel(config, setup.survey) if len(config.channel) > 1 else ()
    sphere = MaskedSphere(setup.survey)
    for source, values in chain(skies.items(), ((sky.source, sky.values_uk) for sky in channels)):
        if problem := wrong_sign(sphere, values, is_stated=True):
            raise InputError(f"{source}: {problem}")


def _refuse_repeats(
    config: Config, keys: list[str], theirs: np.ndarray, others: np.ndarray
) -> None:
    halves = zip(np.split(theirs, 2, axis=1), np.split(others, 2, axis=1), strict=True)
    for key, (modes, independent) in zip((keys[0], keys[-1]), halves, strict=True):
        if repeat := find_repeat(modes, independent[:200]):
            files = simulation_files(config)[key]
            raise InputError(
                f"simulations.{key} repeat a realisation: the skies made from {files[repeat[0]]} "
                f"and {files[repeat[1]]} correlate by {repeat[2]:.2f}. The error bar is the "
                "scatter from sky to sky, so every file needs a sky, and noise, of its own. For "
                "one sky with many noises, give the noise alone, as simulations.noise_maps."
            )


def refuse_wrong_response(config: Config, setup: Setup) -> None:
    """Refuse a_lm files whose non-Gaussian parts are not those of f_NL = 1.

    Each is compared with our own for the same Gaussian part, so the mask and most of the sky's
    chance cancel. Files are tried, spread over the list, until the answer is clear.
    """
    table = config.simulations
    if not table.alm_gaussian or table.pairs < 2:
        return
    responses = []
    for response in islice(_responses(config, setup), _MOST_PAIRS):
        responses.append(response)
        if len(responses) < min(_FEWEST_PAIRS, table.pairs):
            continue
        theirs, ours = np.transpose(responses)
        ratio = theirs.sum() / ours.sum()
        scatter = max(np.std(theirs - ratio * ours, ddof=1) / abs(ours.mean()), _LEAST_SCATTER)
        error = scatter / np.sqrt(len(ours))
        if abs(abs(ratio - 1) - TOLERANCE) > SIGNIFICANT * error:
            break
    if abs(ratio - 1) > max(TOLERANCE, _CLEAR * error):
        raise InputError(
            f"simulations.alm_nongaussian: their response to f_NL is {ratio:.2f} ± {error:.2f} "
            f"times theory's, so every f_NL would be wrong by that factor. {_hint(ratio, error)}"
        )


def _responses(config: Config, setup: Setup) -> Iterator[np.ndarray]:
    """Yield the headline bank's response to a file's non-Gaussian part, and to ours."""
    simulator, shape = (
        OwnSimulator(setup.survey, {setup.shape: setup.factors[setup.shape]}, config),
        setup.shape,
    )
    name, bank = next(iter(setup.banks.items()))
    analyser = Analyser(setup.survey, {name: bank})
    weights = (
        None if bank.covariance is None else least_squares(bank.means[shape], bank.covariance)[0]
    )
    for index in stream(config.seed, "response check").permutation(config.simulations.pairs):
        gaussian, theirs = simulator.alm(PAIR, int(index)).terms
        sky, *parts = map(simulator.observe, (gaussian, theirs, simulator.part(shape, gaussian)))
        pairs = (analyser(Realisation(sky, {shape: part})) for part in parts)
        slopes = np.array([pair.of(name).cubic[0, 1] for pair in pairs])
        if weights is None:  # any give the same ratio on average; theory's are only steadier
            weights = slopes[1] / bank.sigma[bank.triples].prod(axis=1) ** 2
        yield slopes @ weights


def doubt_own_files(config: Config) -> str:
    """Return a sentence for a run on users' own maps, which are as likely wrong as the data."""
    rules = {
        ("maps", "noise_maps"): "maps hold the signal alone, and noise_maps the noise alone",
        ("maps",): "maps hold both signal and noise",
        ("noise_maps",): "noise_maps hold the noise alone",
    }
    rule = rules.get(tuple(config.simulations.given("maps", "noise_maps")))
    doubt = " The fault may instead be in your simulations: check their unit, and that simulations."
    return f"{doubt}{rule}." if rule else ""


def _hint(ratio: float, error: float) -> str:
    known = {
        5 / 3: "That is the factor 5/3 between ζ and Φ: multiply them by 3/5.",
        3 / 5: "That is the factor 3/5 between Φ and ζ: multiply them by 5/3.",
        -1.0: "Their sign is the opposite of Φ = Φ_G + f_NL Φ_G²: negate them.",
        0.0: "They seem to belong to other skies: check that both patterns sort in the same order.",
    }
    for factor, hint in known.items():
        if abs(ratio - factor) < 0.05 + _CLEAR * error:
            return hint
    return "Give the parts for f_NL = 1 in Φ = Φ_G + f_NL Φ_G², as ΔT/T with no beam."
