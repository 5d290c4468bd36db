"""Whether two runs' simulations share their noise where their maps do, and what follows if not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

from fnlhpc.config.schema import ChannelTable, Config
from fnlhpc.pipeline.counts import has_own_maps
from fnlhpc.pipeline.simulator import SkyModel

_SHARE_IT = "give the channel the same name in both runs, and run them again"
_SEPARATE_IT = "give the channels different names, and run them again"


@dataclass(frozen=True)
class _Noise:
    """A channel that has noise, the name of its random streams, and its map's digest if known."""

    table: ChannelTable
    key: str
    digest: str | None


def describe_shared_noise(
    configs: Sequence[Config], models: Sequence[SkyModel], digests: Sequence[Mapping[str, str]]
) -> str:
    """Return what a reader needs to know to trust the scatter between two runs.

    Each argument has an entry for each run. `digests` are those of the maps it measured, by path.
    """
    if any(map(has_own_maps, configs)):
        return _describe_own_maps(*configs)
    pairs = list(product(*map(_noisy_channels, configs, models, digests)))
    if not pairs:
        return "At most one run has noise, so there is none to share."
    one_map = [(a, b) for a, b in pairs if _read_one_map(a, b)]
    if models[0].instrument.nside != models[1].instrument.nside:
        condition = "They read the same map, so" if one_map else "If both see the same data,"
        return (
            "The runs differ in nside, so their simulated noise is independent. "
            f"{condition} the scatter is an upper limit."
        )
    one_stream = [(a, b) for a, b in pairs if a.key == b.key]
    notes = []
    if apart := [pair for pair in one_map if pair not in one_stream]:
        notes.append(
            f"Both runs read {_files(apart)}, but with another beam, noise level or name, so they "
            "simulate its noise independently and the scatter is an upper limit. To share the "
            f"noise, {_SHARE_IT}."
        )
    if together := [pair for pair in one_map if pair in one_stream]:
        notes.append(f"Both runs read {_files(together)}, and rightly share its simulated noise.")
    if doubtful := [pair for pair in one_stream if pair not in one_map]:
        notes.append(_describe_one_stream(doubtful))
    return " ".join(notes) or (
        "The runs have no channel in common, so their simulated noise is independent. That is "
        f"right for separate measurements. For two versions of one, {_SHARE_IT}."
    )


def _noisy_channels(config: Config, model: SkyModel, digests: Mapping[str, str]) -> list[_Noise]:
    channels = zip(config.channel, model.instrument.channels, model.noise_keys, strict=True)
    return [
        _Noise(table, key, digests.get(str(table.map)))
        for table, channel, key in channels
        if channel.noise_variance_uk2.any() or channel.noise_spectrum_uk2 is not None
    ]


def _read_one_map(first: _Noise, second: _Noise) -> bool:
    """Judge by content, since maps are copied and replaced. Not every run recorded it."""
    one, other = first.table, second.table
    if one.map is None or other.map is None or one.column != other.column:
        return False
    if first.digest and second.digest:
        return first.digest == second.digest
    return one.map.resolve() == other.map.resolve()


def _files(pairs: list[tuple[_Noise, _Noise]]) -> str:
    return " and ".join(first.table.map.name for first, _ in pairs if first.table.map)


def _describe_one_stream(pairs: list[tuple[_Noise, _Noise]]) -> str:
    shared = f"the simulated noise of {len(pairs)} of their channels"
    if all(noise.table.map for noise in pairs[0]):
        return (
            f"The runs share {shared}, which read different maps. That is right for two versions "
            "of one measurement. For separate ones, such as half-missions, the scatter is too "
            f"small: {_SEPARATE_IT}."
        )
    return f"The runs share {shared}, as two analyses of one map would."


def _describe_own_maps(first: Config, second: Config) -> str:
    files = [(config.simulations.maps, config.simulations.noise_maps) for config in (first, second)]
    if files[0] == files[1]:
        return (
            "Both runs use the same simulations of your own, noise included. That is right for two "
            "analyses of one measurement."
        )
    if not all(map(has_own_maps, (first, second))):
        return (
            "Only one run uses your noise_maps, so the simulated noise is independent. If both see "
            "the same data, the scatter is an upper limit."
        )
    return (
        "Your own maps are matched in sorted order. Each pair must hold one sky, and share its "
        "noise where the real maps do."
    )
