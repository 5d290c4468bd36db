import healpy as hp
import numpy as np
import pytest

from fnlhpc.errors import InputError
from tests.files.fixtures import MASK, NPIX, NSIDE, SKY_UK, load, write_map


@pytest.fixture
def read(tmp_path):
    def read_mask(columns, *, ordering="RING", **keys):
        path = write_map(tmp_path / "mask.fits", columns, unit=None, ordering=ordering)
        return load(sky={"mask": path, **keys}).survey.mask

    return read_mask


@pytest.mark.parametrize("ordering", ["RING", "NESTED"])
@pytest.mark.parametrize(
    "columns",
    [
        MASK,
        *(MASK.astype(dtype) for dtype in ("u1", "i2", "i8", "f4", "f8")),
        np.where(MASK, 0.95, 0.45),
        np.where(MASK, 1, np.nan),
        np.where(MASK, 1, hp.UNSEEN),
        {"TEMPERATURE": np.zeros(NPIX), "N_OBS": 1.0 * MASK},
        {"TEMPERATURE": 1.0 * MASK, "N_OBS": np.ones(NPIX)},
        {"I_STOKES": SKY_UK, "PMASK": np.ones(NPIX), "TMASK": 1.0 * MASK},
    ],
)
def test_forms_of_mask(columns, ordering, read):
    np.testing.assert_array_equal(read(columns, ordering=ordering), MASK)


def test_keys_supply_what_the_file_leaves_open(read):
    columns = {"GAL020": np.ones(NPIX), "GAL070": np.where(MASK, 0.6, 0.4)}
    keys = {"mask_column": "gal070", "mask_ordering": "ring", "mask_threshold": 0.5}
    np.testing.assert_array_equal(read(columns, ordering=None, **keys), MASK)


@pytest.mark.parametrize("ordering", ["RING", "NESTED"])
@pytest.mark.parametrize("nside", [NSIDE // 4, 4 * NSIDE])
def test_another_nside_keeps_only_wholly_kept_pixels(nside, ordering, read):
    mask = np.random.default_rng(2).random(12 * nside**2) > 0.05
    np.testing.assert_array_equal(
        read(mask, ordering=ordering), hp.ud_grade(1.0 * mask, NSIDE) == 1
    )


@pytest.mark.parametrize(
    ("columns", "ordering", "cause"),
    [
        (MASK, None, "no ORDERING; set sky.mask_ordering"),
        (np.zeros(NPIX), "RING", "the mask is empty"),
        (np.arange(NPIX) < 10, "RING", "nearly empty"),
        (SKY_UK, "RING", "give a mask from 0"),
        ({"GAL020": MASK, "GAL070": MASK}, "RING", "set sky.mask_column"),
    ],
)
def test_refusals(columns, ordering, cause, read):
    with pytest.raises(InputError, match=f"mask.fits: .*{cause}"):
        read(columns, ordering=ordering)
