"""Say where on the sky a map's power is off, and what is likely to mend it."""

import numpy as np
from ducc0.healpix import vec2ang

from fnlhpc.diagnostics.region_model import RegionModel

_COMPACT_RADIUS_DEG = 25
# Each is a cause, and what to do about it.
_NOISE = (
    "the noise pattern",
    "give the channel its hits or variance map and the right noise level, and check that the "
    "map's frame and ordering are theirs",
)
_WIDE = (
    "a beam or gain that varies over the sky",
    "bring the map to one beam, or give simulations.maps that share the variation",
)
_BRIGHT = ("a foreground or a source", "mask it, and check that the map's frame is the mask's")
_FAINT = ("a region that was inpainted or smoothed", "mask it")


def is_bright_spot(model: RegionModel, pattern: int, contrast: float) -> bool:
    """Tell whether a pattern with `contrast` times the power elsewhere is a compact excess."""
    return bool(model.radius_deg[pattern] <= _COMPACT_RADIUS_DEG and contrast > 1)


def describe_region(
    model: RegionModel, pattern: int, contrast: float, causes: list[str], sigma_ratio: float
) -> str:
    """Return the sentences for a pattern that `causes` explain, the likeliest first."""
    is_compact = model.radius_deg[pattern] <= _COMPACT_RADIUS_DEG
    signal = (_BRIGHT if contrast > 1 else _FAINT) if is_compact else _WIDE
    cause, fix = _NOISE if causes[0] == "noise" else signal
    text = (
        f"its small-scale power {_place(model, pattern)} is {contrast:.3g} times what the rest of "
        f"the map implies, which would make the true error about {sigma_ratio:.3g} times the "
        f"quoted one. {cause.capitalize()} is the likely cause: {fix}."
    )
    if "noise" in causes and len(causes) > 1:
        other, other_fix = signal if causes[0] == "noise" else _NOISE
        text += f" It may instead be {other}: then {other_fix}."
    return text


def _place(model: RegionModel, pattern: int) -> str:
    radius = model.radius_deg[pattern]
    colatitude, longitude = np.degrees(vec2ang(model.axes[pattern]))
    centre = f"longitude {longitude:.0f}°, latitude {90 - colatitude:+z.0f}°"
    if np.isnan(radius):
        return f"towards {centre} and its antipode"
    return f"within {radius:.0f}° of {centre}" if radius else f"near {centre}"
