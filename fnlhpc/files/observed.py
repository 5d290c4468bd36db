"""The maps that a configuration names or that `estimate` is given, each read by its own keys."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fnlhpc.config.channel import ChannelTable
from fnlhpc.config.conventions import CONVENTIONS
from fnlhpc.config.schema import Config
from fnlhpc.errors import InputError
from fnlhpc.files.sky import ObservedMap, read_sky
from fnlhpc.sky.survey import Survey
from fnlhpc.wavelets.coadd import coadd


def read_map(
    source: Any, config: Config, survey: Survey, given: dict[str, Any], prefix: str
) -> ObservedMap:
    """Return `read_sky` of any map. One that a channel names is read as that channel says.

    `given` has the "unit", "ordering" and "convention", each None if it is not given.
    """
    own = next((table for table in config.channel if _is_its_file(source, table)), None)
    keys = _keys(own) if own else {}
    keys |= {key: value for key, value in given.items() if value or len(config.channel) > 1}
    return replace(read_sky(source, survey, **keys, prefix=prefix), is_channel=bool(own))


def read_set(
    sources: Sequence[Any], config: Config, survey: Survey, given: dict[str, Any], prefix: str
) -> ObservedMap:
    """Return one map a channel, combined as the channels' own are. `given` is as for `read_map`."""
    if len(sources) != len(config.channel):
        raise InputError(
            f"the run has {len(config.channel)} channels, and the set has {len(sources)} maps; "
            "give one map for each [[channel]], in their order"
        )
    stated, maps = {key: value for key, value in given.items() if value}, []
    for source, table in zip(sources, config.channel, strict=True):
        keys = _keys(table) if (is_own := _is_its_file(source, table)) else {}
        sky = read_sky(
            source, _as_channels(survey) if is_own else survey, **keys | stated, prefix=prefix
        )
        maps.append(replace(sky, is_channel=is_own))
    return _combined(maps, survey)


def read_each_channel(config: Config, survey: Survey) -> Iterator[ObservedMap]:
    """Yield each channel's map."""
    for n, table in enumerate(config.channel, start=1):
        if table.data:
            sky = read_sky(
                table.data, _as_channels(survey), **_keys(table), prefix=f"channel[{n}]."
            )
            yield replace(sky, is_channel=True)


def read_channels(config: Config, survey: Survey) -> ObservedMap | None:
    """Return the channels' maps combined, or None for a run of simulations only."""
    return _combined(maps, survey) if (maps := list(read_each_channel(config, survey))) else None


def read_half_difference(table: ChannelTable, survey: Survey, prefix: str) -> np.ndarray:
    """Return a channel's (rows, npix) half-difference map in µK, for a survey with no channels."""
    assert table.half_difference is not None
    keys: dict[str, Any] = _keys(table) | {"column": None, "stokes": ()}
    sky = read_sky(table.half_difference, _as_channels(survey), **keys, prefix=prefix).values_uk
    if not np.all(np.any(sky, axis=1)):
        raise InputError(
            f"{table.half_difference}: it is blank, or lacks the Q and U that analysis.fields "
            "needs; give half the difference of two maps with independent noise"
        )
    return sky


def _combined(maps: list[ObservedMap], survey: Survey) -> ObservedMap:
    return ObservedMap(
        coadd(survey, [sky.values_uk for sky in maps]),
        all(sky.is_mock for sky in maps),
        " + ".join(sky.source for sky in maps),
        is_channel=all(sky.is_channel for sky in maps),
        is_sign_stated=all(sky.is_sign_stated for sky in maps),
    )


def _as_channels(survey: Survey) -> Survey:
    """Each channel's own beam holds the window that averaging its map down adds."""
    return replace(survey, has_pixel_window=True)


def _is_its_file(source: Any, table: ChannelTable) -> bool:
    is_path = isinstance(source, str) and table.data is not None
    return is_path and Path(source).resolve() == Path(str(table.data)).resolve()


def _keys(table: ChannelTable) -> dict[str, Any]:
    keys = table.model_dump(include={"unit", "ordering", "column", "convention"})
    return keys | {"stokes": [table.q_column, table.u_column] if table.q_column else ()}


def read_template(config: Config, survey: Survey) -> np.ndarray | None:
    """Return the (rows, npix) foreground template in µK, if there is one."""
    table, unobserved = config.contaminants, replace(survey, channels=(), has_pixel_window=True)
    if table.template is None:
        return None
    keys, prefix = table.with_prefix("template"), "contaminants.template_"
    if not (sky := read_sky(table.template, unobserved, **keys, prefix=prefix)).is_sign_stated:
        raise InputError(
            f"{sky.source}: the header has no POLCCONV; set {prefix}convention to {CONVENTIONS}"
        )
    return sky.values_uk
