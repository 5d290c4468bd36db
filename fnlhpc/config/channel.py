"""The keys of a [[channel]]."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from fnlhpc.config.values import Choice, Convention, File, Frame, Number, Ordering, Table, Unit

_Fwhm = Annotated[Number, Field(ge=0, le=3600)]
_Level = Annotated[Number, Field(ge=0, le=1e9)]
_Sigma = Annotated[Number, Field(gt=0, le=1e9)]
_Knee = Annotated[Number, Field(ge=0, le=1e5)]
_Slope = Annotated[Number, Field(ge=-6, lt=0)]
_TransferForm = Literal["amplitude", "power"]
_BeamForm = Literal["b_l", "b_l^2"]
_NoiseForm = Literal["N_l", "D_l"]
_NoiseUnit = Literal["uK^2", "mK^2", "K^2", "dimensionless"]

# Of each group a channel has at most one key, and at most one more with "_pol" in its name.
_BEAMS = ("beam_fwhm_arcmin", "beam")
_WHITE = ("noise_uk_arcmin", "sigma0", "variance", "inverse_variance")
NOISES = (*_WHITE, "half_difference", "noise_spectrum")
_PATTERNS = ("hits", "scan")
_TRANSFERS = ("transfer",)
# The keys that say how to read each file, which is the last of its group.
DESCRIBING = {
    "beam": ("beam_table", "beam_column", "beam_form"),
    "transfer": ("transfer_table", "transfer_column", "transfer_form"),
    "noise_spectrum": tuple(
        f"noise_spectrum_{part}" for part in ("table", "column", "unit", "form")
    ),
}
_NEEDS = {
    "hits": ("noise_uk_arcmin", "sigma0", "half_difference"),
    "scan": ("noise_uk_arcmin", "half_difference"),
    "noise_knee": _WHITE,
    "noise_alpha": ("noise_knee",),
    "noise_fwhm_arcmin": _WHITE,
    "transfer": ("transfer_form",),
    "sigma0": ("map", "hits"),
    "column": ("map",),
    **{key: (file,) for file, keys in DESCRIBING.items() for key in keys},
}


class ChannelTable(Table):
    """One map, its beam and its noise."""

    name: str | None = None
    map: File | None = None
    alm: File | None = None
    unit: Unit | None = None
    column: str | None = None
    ordering: Ordering | None = None
    frame: Frame | None = None
    beam_fwhm_arcmin: _Fwhm | None = None
    beam: File | None = None
    beam_table: Choice | None = None
    beam_column: Choice | None = None
    beam_form: _BeamForm | None = None
    pixel_window: bool = True
    transfer: File | None = None
    transfer_table: Choice | None = None
    transfer_column: Choice | None = None
    transfer_form: _TransferForm | None = None
    noise_uk_arcmin: _Level | None = None
    sigma0: _Sigma | None = None
    variance: File | None = None
    inverse_variance: File | None = None
    half_difference: File | None = None
    noise_spectrum: File | None = None
    noise_spectrum_table: Choice | None = None
    noise_spectrum_column: Choice | None = None
    noise_spectrum_unit: _NoiseUnit | None = None
    noise_spectrum_form: _NoiseForm | None = None
    hits: File | None = None
    scan: Literal["ecliptic"] | None = None
    noise_knee: _Knee | None = None
    noise_alpha: _Slope | None = None
    noise_fwhm_arcmin: _Fwhm | None = None

    convention: Convention | None = None
    q_column: str | None = None
    u_column: str | None = None
    beam_pol_fwhm_arcmin: _Fwhm | None = None
    beam_pol: File | None = None
    beam_pol_table: Choice | None = None
    beam_pol_column: Choice | None = None
    beam_pol_form: _BeamForm | None = None
    noise_pol_uk_arcmin: _Level | None = None
    sigma0_pol: _Sigma | None = None
    variance_pol: File | None = None
    inverse_variance_pol: File | None = None
    noise_spectrum_pol: File | None = None
    noise_spectrum_pol_table: Choice | None = None
    noise_spectrum_pol_column: Choice | None = None
    noise_spectrum_pol_unit: _NoiseUnit | None = None
    noise_spectrum_pol_form: _NoiseForm | None = None
    hits_pol: File | None = None
    noise_knee_pol: _Knee | None = None
    noise_alpha_pol: _Slope | None = None
    transfer_pol: File | None = None
    transfer_pol_table: Choice | None = None
    transfer_pol_column: Choice | None = None
    transfer_pol_form: _TransferForm | None = None

    @property
    def data(self) -> Path | None:
        """The file of its map or its a_lm."""
        return self.map or self.alm

    @property
    def variances(self) -> Path | None:
        """The file of its pixels' variances or their inverses."""
        return self.variance or self.inverse_variance

    @property
    def polarisation(self) -> dict[str, Any]:
        """The keys that are set for the polarisation, under the temperature's names."""
        return {k.replace("_pol", ""): v for k, v in self if "_pol" in k and v is not None}

    def for_polarisation(self) -> Self:
        """Return the table with the polarisation's values under the plain keys.

        A beam, a noise model or a pattern of its own replaces the temperature's, whole.
        """
        own, replaced = self.polarisation, dict[str, Any]()
        for group in (_BEAMS, NOISES, _PATTERNS, _TRANSFERS):
            if own.keys() & group:
                described = DESCRIBING.get(group[-1], ())
                replaced |= dict.fromkeys([*group, *described])
        if self.sigma0 and not self.hits and "noise_uk_arcmin" in own:
            replaced["hits"] = self.map  # its N_OBS
        table = self.model_copy(update=replaced | own)
        for key in (*_PATTERNS, "noise_knee", "noise_alpha", "noise_fwhm_arcmin"):
            if key not in own and not table.given(*_NEEDS[key]):
                table = table.model_copy(update={key: None})
        return table

    def file_and_keys(self, key: str) -> tuple[Path, dict[str, Any]]:
        """Return the file of a curve, such as "beam", and the keys that say how to read it."""
        return getattr(self, key), {
            name.rpartition("_")[2]: getattr(self, name) for name in DESCRIBING[key]
        }

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        self._refuse_contradictions({})
        if not self.given(*_BEAMS):
            raise ValueError('has no beam; set beam_fwhm_arcmin (0 for none) or beam = "file"')
        names = {key.replace("_pol", ""): key for key, _ in self if "_pol" in key}
        self.for_polarisation()._refuse_contradictions(names)
        if len(keys := self.given("q_column", "u_column")) == 1 or (keys and not self.map):
            raise ValueError("q_column and u_column go together, with a map; give both or neither")
        return self

    def _refuse_contradictions(self, names: dict[str, str]) -> None:
        for rivals in (_BEAMS, NOISES, _PATTERNS, ("map", "alm")):
            if len(keys := [names.get(key, key) for key in self.given(*rivals)]) > 1:
                raise ValueError(f"{' and '.join(keys)} contradict each other; keep one")
        if self.noise_knee and self.noise_alpha is None:
            knee, slope = (names.get(key, key) for key in ("noise_knee", "noise_alpha"))
            raise ValueError(f"{knee} needs {slope}, the power of l / knee, such as -3.5; add it")
        for key in self.given(*_NEEDS):
            if not self.given(*_NEEDS[key]):
                key, *needed = (names.get(each, each) for each in (key, *_NEEDS[key]))
                raise ValueError(f"{key} needs {' or '.join(needed)}; add it, or remove {key}")
