"""Every key of the configuration, with its default and its limits."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from fnlhpc.config.values import (
    Choice,
    Count,
    File,
    Frame,
    Integer,
    NonNegative,
    Number,
    Ordering,
    Pattern,
    Positive,
    Table,
    Unit,
    Wavelet,
)
from fnlhpc.estimators.options import Options
from fnlhpc.theory.cosmology import PRESETS, Cosmology
from fnlhpc.wavelets.banks import NAMES, SMHW_SCALES_ARCMIN

MIN_NSIDE, MAX_NSIDE = 8, 2048
MIN_LMAX = 8
# The analysis is one HEALPix quadrature with no iteration. It gets the last a_lm wrong by 0.4% at
# 2 nside, 3% at 2.5, 17% at 2.75 and 28% at 3. Simulations share the error, so it is no bias.
MAX_LMAX_PER_NSIDE = 2.75

# Chooses one arm of a union, so that a mistake gives one message. Tags are not keys, so they
# are bracketed and left out of messages.
_TABLE_OR_VALUE = Discriminator(lambda v: "<table>" if isinstance(v, dict | Table) else "<value>")
_TEXT_OR_NUMBER = Discriminator(lambda v: "<text>" if isinstance(v, str) else "<number>")
_EMPTY: Any = Field(default={}, validate_default=True)


class CosmologyTable(Table):
    """A preset, and the parameters that override it."""

    preset: Literal["wmap7", "planck2018"] = "planck2018"
    ombh2: Annotated[Number, Field(ge=0.005, le=0.1)] | None = None
    omch2: Annotated[Number, Field(ge=0.01, le=0.99)] | None = None
    H0: Annotated[Number, Field(ge=20, le=150)] | None = None
    tau: Annotated[Number, Field(ge=0, le=0.8)] | None = None
    ns: Annotated[Number, Field(ge=0.5, le=1.5)] | None = None
    As: Annotated[Number, Field(ge=1e-11, le=1e-7)] | None = None
    pivot: Annotated[Number, Field(ge=1e-4, le=1)] | None = None
    lensed: bool = True

    @property
    def parameters(self) -> Cosmology:
        """The preset with its overrides."""
        overrides = self.model_dump(exclude={"preset", "lensed"}, exclude_none=True)
        return dataclasses.replace(PRESETS[self.preset], **overrides)


class GeneratedMask(Table):
    """A Galactic band and round holes that leave `f_sky` of the sky."""

    f_sky: Annotated[Number, Field(ge=0.01, le=1)]
    holes: Annotated[Integer, Field(ge=0, le=100_000)] = 700
    hole_radius_deg: Annotated[Number, Field(gt=0, le=30)] = 0.6


class SkyTable(Table):
    """The resolution and the mask. `nside` and `lmax` stay None where the files decide them."""

    nside: Integer | None = None
    lmax: Annotated[Integer, Field(ge=MIN_LMAX)] | None = None
    lmin: Annotated[Integer, Field(ge=2)] = 2
    mask: (
        Annotated[
            Annotated[GeneratedMask, Tag("<table>")] | Annotated[File, Tag("<value>")],
            _TABLE_OR_VALUE,
        ]
        | None
    ) = None
    mask_column: str | None = None
    mask_ordering: Ordering | None = None
    mask_threshold: Annotated[Number, Field(gt=0, le=1)] = 0.9

    @field_validator("nside")
    @classmethod
    def _check_nside(cls, nside: int | None) -> int | None:
        if nside is not None and not (MIN_NSIDE <= nside <= MAX_NSIDE and nside.bit_count() == 1):
            raise ValueError(
                f"should be a power of two from {MIN_NSIDE} to {MAX_NSIDE}, not {nside}"
            )
        return nside

    @model_validator(mode="after")
    def _check_mask_keys(self) -> Self:
        keys = self.given("mask_column", "mask_ordering")
        if keys and (self.mask is None or isinstance(self.mask, GeneratedMask)):
            raise ValueError(f"{keys[0]} describes a mask file, and there is none; remove it")
        return self


class ChannelTable(Table):
    """One map, its beam and its noise."""

    name: str | None = None
    map: File | None = None
    unit: Unit | None = None
    column: str | None = None
    ordering: Ordering | None = None
    frame: Frame | None = None
    beam_fwhm_arcmin: Annotated[Number, Field(ge=0, le=3600)] | None = None
    beam: File | None = None
    beam_table: Choice | None = None
    beam_column: Choice | None = None
    beam_form: Literal["b_l", "b_l^2"] | None = None
    pixel_window: bool = True
    noise_uk_arcmin: Annotated[Number, Field(ge=0, le=1e9)] | None = None
    sigma0: Annotated[Number, Field(gt=0, le=1e9)] | None = None
    variance: File | None = None
    noise_spectrum: File | None = None
    noise_spectrum_table: Choice | None = None
    noise_spectrum_column: Choice | None = None
    noise_spectrum_unit: Literal["uK^2", "mK^2", "K^2", "dimensionless"] | None = None
    noise_spectrum_form: Literal["N_l", "D_l"] | None = None
    hits: File | None = None
    scan: Literal["ecliptic"] | None = None

    def file_and_keys(self, key: str) -> tuple[Path, dict[str, Any]]:
        """Return the file of "beam" or "noise_spectrum", and the keys that say how to read it."""
        keys = self.with_prefix(key)
        keys.pop("fwhm_arcmin", None)
        return getattr(self, key), keys

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        beams = ("beam_fwhm_arcmin", "beam")
        noises = ("noise_uk_arcmin", "sigma0", "variance", "noise_spectrum")
        for rivals in (beams, noises, ("hits", "scan")):
            if len(keys := self.given(*rivals)) > 1:
                raise ValueError(f"{' and '.join(keys)} contradict each other; keep one")
        if not self.given(*beams):
            raise ValueError('has no beam; set beam_fwhm_arcmin (0 for none) or beam = "file"')
        needs = {
            "hits": ("noise_uk_arcmin", "sigma0"),
            "scan": ("noise_uk_arcmin",),
            "sigma0": ("map", "hits"),
            "column": ("map",),
            **{f"beam_{part}": ("beam",) for part in ("table", "column", "form")},
            **{
                f"noise_spectrum_{part}": ("noise_spectrum",)
                for part in ("table", "column", "unit", "form")
            },
        }
        for key in self.given(*needs):
            if not self.given(*needs[key]):
                raise ValueError(f"{key} needs {' or '.join(needs[key])}; add it, or remove {key}")
        return self


class SimulationsTable(Table):
    """How many skies to simulate, and the user's files that stand in for the simulator."""

    gaussian: Count = 1000
    pairs: Count = 200
    rotations: bool = False
    test_gaussian: Count = 0
    test_pairs: Count = 0
    maps: Pattern | None = None
    noise_maps: Pattern | None = None
    unit: Unit | None = None
    ordering: Ordering | None = None
    lensing_isw: bool | None = None
    alm_gaussian: Pattern | None = None
    alm_nongaussian: Pattern | None = None

    @property
    def has_own_maps(self) -> bool:
        """Whether users' own maps stand in for the Gaussian skies, or for their noise."""
        return bool(self.maps or self.noise_maps)

    @property
    def counts(self) -> dict[str, int]:
        """The number of skies of each kind that has any."""
        counts = {
            "gaussian": self.gaussian,
            "pair": self.pairs,
            "rotated_pair": self.pairs * self.rotations,
            "test_gaussian": self.test_gaussian,
            "test_pair": self.test_pairs,
        }
        return {kind: count for kind, count in counts.items() if count}

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if len(self.given("alm_gaussian", "alm_nongaussian")) == 1:
            raise ValueError("alm_gaussian and alm_nongaussian make pairs; give both or neither")
        if (keys := self.given("unit", "ordering")) and not self.given("maps", "noise_maps"):
            raise ValueError(f"{keys[0]} describes maps or noise_maps; add one, or remove it")
        if self.has_own_maps and (self.rotations or self.test_gaussian or self.test_pairs):
            raise ValueError(
                "maps and noise_maps are cross-fitted, so they do not combine with rotations, "
                "test_gaussian or test_pairs; remove those"
            )
        if self.given("lensing_isw") and self.maps is None:
            raise ValueError("lensing_isw describes maps; add them, or remove it")
        return self


class AnalysisTable(Table):
    """The wavelets, and how their statistics are used."""

    wavelets: tuple[Wavelet, ...] = ("matched", "smhw", "hw")
    smhw_scales_arcmin: tuple[Annotated[Number, Field(ge=0.1, le=5400)], ...] = SMHW_SCALES_ARCMIN
    matched_filters: Annotated[Integer, Field(ge=1, le=16)] | None = None
    hw_levels: Annotated[Integer, Field(ge=1)] | None = None
    theory_weights: bool = True
    linear_term: bool = True
    normalisation: Literal["model", "own"] = "model"
    lensing_isw: bool | None = None

    @property
    def banks(self) -> dict[str, dict[str, Any]]:
        """The options of each bank in use, the best bank first."""
        return {name: self.with_prefix(name) for name in NAMES if name in self.wavelets}

    @field_validator("wavelets", "smhw_scales_arcmin")
    @classmethod
    def _check_list(cls, entries: tuple[Any, ...]) -> tuple[Any, ...]:
        if not 1 <= len(entries) <= 30:
            raise ValueError(f"should list from 1 to 30 entries, not {len(entries)}")
        if repeated := [entry for entry in entries if entries.count(entry) > 1]:
            raise ValueError(f"lists {repeated[0]!r} twice; remove one")
        return entries


class NetworkTable(Table):
    """The classifier and its training."""

    hidden_nodes: Annotated[Integer, Field(ge=0, le=1000)] = 0
    classes: Annotated[Integer, Field(ge=2, le=101)] = 9
    fnl_range: (
        Annotated[
            Annotated[dict[Wavelet, Positive], Tag("<table>")]
            | Annotated[Positive, Tag("<value>")],
            _TABLE_OR_VALUE,
        ]
        | None
    ) = None
    values_per_pair: Annotated[Integer, Field(ge=1, le=1000)] = 20
    stop: Literal["held-out", "evidence"] = "held-out"


class ContaminantsTable(Table):
    """What else may shift the estimate."""

    point_sources: (
        Annotated[
            Annotated[Literal["fit"], Tag("<text>")] | Annotated[NonNegative, Tag("<number>")],
            _TEXT_OR_NUMBER,
        ]
        | None
    ) = None
    template: File | None = None
    template_unit: Unit | None = None
    template_ordering: Ordering | None = None

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if (keys := self.given("template_unit", "template_ordering")) and self.template is None:
            raise ValueError(f"{keys[0]} needs template; add it, or remove {keys[0]}")
        return self


class Config(Table):
    """A whole configuration. Paths and patterns are absolute; no file has been opened."""

    seed: Annotated[Integer, Field(ge=0, lt=2**63)] = 1
    cosmology: CosmologyTable = _EMPTY
    sky: SkyTable = _EMPTY
    channel: tuple[ChannelTable, ...] = ()
    simulations: SimulationsTable = _EMPTY
    analysis: AnalysisTable = _EMPTY
    network: NetworkTable = _EMPTY
    contaminants: ContaminantsTable = _EMPTY

    @field_validator("channel", mode="before")
    @classmethod
    def _allow_single_table(cls, channels: Any) -> Any:
        return [channels] if isinstance(channels, dict) else channels

    @model_validator(mode="after")
    def _check_whole(self) -> Self:
        if not self.channel:
            raise ValueError("there is no [[channel]]; add one, with at least beam_fwhm_arcmin")
        mapped = [channel.map is not None for channel in self.channel]
        if any(mapped) and not all(mapped):
            raise ValueError(
                f"channel[{mapped.index(False) + 1}] has no map, and others have; "
                "channels are co-added, so give a map to all or to none"
            )
        if self.sky.nside is not None:
            self.lmax_at(self.sky.nside)
        elif not any(mapped) and isinstance(self.sky.mask, GeneratedMask | None):
            raise ValueError("sky.nside is missing, and no map or mask file gives it; set it")
        return self

    def options(self, bank: str) -> Options:
        """Return how to train the estimator of one bank."""
        ranges, analysis = self.network.fnl_range, self.analysis
        return Options(
            **self.network.model_dump(exclude={"fnl_range"}),
            **analysis.model_dump(include={"normalisation", "linear_term", "theory_weights"}),
            fnl_range=ranges.get(bank) if isinstance(ranges, dict) else ranges,
            seed=self.seed,
        )

    def lmax_at(self, nside: int) -> int:
        """Return lmax at this resolution; raise ValueError for keys that the grid cannot serve."""
        lmax, limit = self.sky.lmax or 2 * nside, int(MAX_LMAX_PER_NSIDE * nside)
        if lmax > limit:
            raise ValueError(
                f"sky.lmax = {lmax} is more than nside {nside} resolves (at most {limit}, "
                f"best at most {2 * nside}); lower lmax or raise nside"
            )
        if self.sky.lmin >= lmax:
            raise ValueError(f"sky.lmin = {self.sky.lmin} is not below lmax = {lmax}; lower it")
        if (levels := self.analysis.hw_levels or 0) > (most := nside.bit_length() - 1):
            raise ValueError(
                f"analysis.hw_levels = {levels}, but nside {nside} halves only {most} times; "
                "lower it"
            )
        return lmax


TABLES: dict[str, type[Table]] = {
    "": Config,
    "cosmology": CosmologyTable,
    "sky": SkyTable,
    "sky.mask": GeneratedMask,
    "channel": ChannelTable,
    "simulations": SimulationsTable,
    "analysis": AnalysisTable,
    "network": NetworkTable,
    "contaminants": ContaminantsTable,
}
