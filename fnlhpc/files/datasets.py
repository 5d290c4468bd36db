"""The public files that `fetch` knows, and where their makers keep them."""

from pathlib import Path

WMAP7_ASSEMBLIES = ("V1", "V2", "W1", "W2", "W3", "W4")
ELSNER_PAIRS = 1000

_LAMBDA = "https://lambda.gsfc.nasa.gov/data/map/dr4"
_GAVO = "https://dc.zah.uni-heidelberg.de/elsnersim/q/s/static"


def wmap7_urls() -> list[str]:
    """Return the addresses of the KQ75 mask, and each assembly's beam and cleaned map."""
    return [
        f"{_LAMBDA}/ancillary/masks/wmap_ext_temperature_analysis_mask_r9_7yr_v4.fits",
        *(f"{_LAMBDA}/ancillary/beams/wmap_ampl_bl_{name}_7yr_v4.txt" for name in WMAP7_ASSEMBLIES),
        *(
            f"{_LAMBDA}/skymaps/7yr/forered/wmap_da_forered_iqumap_r9_7yr_{name}_v4.fits"
            for name in WMAP7_ASSEMBLIES
        ),
    ]


def elsner_urls(pairs: int = ELSNER_PAIRS) -> list[str]:
    """Return the addresses of Elsner & Wandelt's first pairs of a_lm, and their spectrum."""
    names = (f"alm_{part}_{n:04d}_v3.fits" for n in range(1, pairs + 1) for part in ("l", "nl"))
    return [f"{_GAVO}/{name}" for name in (*names, "cl_wmap5_bao_sn.txt")]


def missing_file_fix(path: Path) -> str:
    """Return what to do about a file, or a pattern, that is not there."""
    for dataset, urls in (("wmap7", wmap7_urls()), ("elsner", elsner_urls(1))):
        if path.parent.name == dataset and any(Path(url).match(path.name) for url in urls):
            return f"run `fnlhpc fetch {dataset}`, which downloads to data/{dataset}/"
    return "check the path (in a configuration file it is relative to that file)"
