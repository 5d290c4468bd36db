from dataclasses import replace

import numpy as np
import pytest
from scipy.special import spherical_jn

from fnlhpc.errors import InputError
from fnlhpc.theory.cosmology import PRESETS
from fnlhpc.theory.radial import multipole_spline, radial_kernels
from fnlhpc.theory.transfer import compute_transfer, potential_spectrum
from fnlhpc.theory.triangles import symmetrised


@pytest.fixture(scope="module")
def transfer():
    return compute_transfer(PRESETS["wmap7"], lmax=1024, lmax_spectra=1535, n_fields=2)


@pytest.fixture(scope="module")
def kernels(transfer):
    return radial_kernels(transfer, PRESETS["wmap7"], range(4))


def at_every_l(kernels):
    """Return the temperature's (l, radii) α and β."""
    splines = {n: multipole_spline(kernels.multipoles, lmax=1024, power=n / 3) for n in (0, 3)}
    return [spline @ kernels.values[n][0] for n, spline in splines.items()]


@pytest.mark.parametrize(("first", "second"), [(0, 3), (1, 2)])
def test_kernels_integrate_to_the_power_spectra(transfer, kernels, first, second):
    found = np.einsum(
        "flr,glr,r->lfg", kernels.values[first], kernels.values[second], kernels.weights
    )
    cl = transfer.cl_unlensed[kernels.multipoles]
    sizes = np.sqrt(np.einsum("lff,lgg->lfg", cl, cl))
    np.testing.assert_allclose(found[:, 0, 0] / cl[:, 0, 0], 1, atol=0.002)
    np.testing.assert_allclose(found / sizes, cl / sizes, atol=0.01)


def test_splined_kernels_integrate_to_the_power_spectrum_between_samples(transfer, kernels):
    integral = np.multiply(*at_every_l(kernels)) @ kernels.weights
    np.testing.assert_allclose(integral[10:], transfer.cl_unlensed[10:1025, 0, 0], rtol=0.005)


@pytest.mark.parametrize("l", [2, 40, 200, 800])
def test_kernels_match_a_direct_sum_over_wavenumbers(transfer, kernels, l):
    row, k = kernels.multipoles.tolist().index(l), transfer.wavenumbers
    shell = np.searchsorted(kernels.radii_mpc, np.arange(13_900, 14_400, 40))
    bessel = spherical_jn(l, np.outer(kernels.radii_mpc[shell], k))
    integrand = 2 / np.pi * k**2 * transfer.g_uk[0, row] * bessel
    power = potential_spectrum(PRESETS["wmap7"], k)
    for n, (kernel, _) in kernels.values.items():
        direct = np.trapezoid(integrand * power ** (n / 3), k)
        np.testing.assert_allclose(kernel[row, shell], direct, atol=0.01 * np.abs(direct).max())


def test_large_scales_have_the_sachs_wolfe_sign_and_size(transfer):
    l, k = 10, transfer.wavenumbers
    g = transfer.g_uk[0, transfer.multipoles.tolist().index(l)] / 2.725e6
    sachs_wolfe = -spherical_jn(l, k * (transfer.horizon_mpc - 286)) / 3
    amplitude = np.trapezoid(g * sachs_wolfe / k, k) / np.trapezoid(sachs_wolfe**2 / k, k)
    assert amplitude == pytest.approx(1, abs=0.2)


def test_nodes_reproduce_the_dense_integral_on_other_triangles(transfer, kernels, wmap7):
    rng = np.random.default_rng(0)
    longest = rng.integers(20, 1025, 500)
    shortest = (2 * (longest / 4) ** rng.random(500)).astype(int)
    sides = np.array([shortest, longest - rng.integers(shortest + 1), longest])
    alpha, beta = (kernel[sides] for kernel in at_every_l(kernels))
    size = symmetrised(np.ones((3, 1)), *[transfer.cl_unlensed[sides, 0, 0]] * 2)
    dense = 6 * symmetrised(alpha, beta, beta) @ kernels.weights / size
    error = wmap7.shapes["local"](*sides) / size - dense
    assert error @ error < 1e-4 * dense @ dense


def test_a_cosmology_that_camb_refuses_is_the_users_mistake():
    with pytest.raises(InputError, match=r"\[cosmology\].*H0=0.71"):
        compute_transfer(replace(PRESETS["wmap7"], H0=0.71), lmax=16, lmax_spectra=23)
