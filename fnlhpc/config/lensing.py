"""Whether to subtract the lensing-ISW shift, which must come off a real sky exactly once."""

from fnlhpc.config.schema import Config
from fnlhpc.errors import InputError

# Below this share of σ, it does not matter whether a map or a simulation is lensed.
NEGLIGIBLE_SHIFT = 0.1


def subtracts_lensing(
    config: Config,
    source: str,
    *,
    is_real: bool | None,
    asked: bool | None,
    shift: float,
    sigma: float,
) -> bool:
    """Return whether to subtract theory's `shift`. Where it matters and is in doubt, refuse.

    `is_real` is True for the channels' map, False for a mock, and None for any other.
    """
    size = abs(shift) / sigma
    effect = f"lensing-ISW bispectrum shifts f_NL by {shift:+.3g}, which is {size:.2g}σ"
    wanted = config.analysis.lensing_isw if asked is None else asked
    if wanted is None and is_real is not None:
        wanted = config.cosmology.lensed and is_real
    if wanted is None and size > NEGLIGIBLE_SHIFT:
        raise InputError(
            f"{source}: a real sky's {effect}, and most simulated skies lack it. Say which "
            "this is: --lensing-isw to subtract it, or --no-lensing-isw (from Python, "
            "lensing_isw=True or False)."
        )
    may_be_in_mean = config.simulations.maps and config.simulations.lensing_isw is None
    if wanted and may_be_in_mean and size > NEGLIGIBLE_SHIFT:
        raise InputError(
            f"A real sky's {effect}. The mean of simulations.maps is subtracted, so if they hold "
            "that bispectrum it would come off twice. Under [simulations], set lensing_isw = true "
            "if they were lensed by a potential that is correlated with their temperature, or "
            "false if not. A finished run then needs only `fnlhpc train`."
        )
    return bool(wanted and not may_be_in_mean)
