"""The non-Gaussian part of a sky, factorised so that it takes few spherical transforms.

Node by node, a^NG = Σ_q w_q α_q [B_q²], where B_q is the sky filtered by β_q / C_l. That is a
quadratic form in a^G with the kernel K(l; l', l'') = Σ_q w_q α_q(l) β_q(l') β_q(l''), which has low
rank in each multipole. K itself is fitted, rather than the bispectrum, its symmetric part: a fit to
that alone could move terms between the sides and add spurious power to a^NG.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from fnlhpc.theory.shapes import Shape, local
from fnlhpc.theory.triangles import sample_triangles

# Transforms run three at a time, so a rank between these would cost as much as the next.
_RANKS = (3, 6, 9, 12)
# The output windows are mixed from this many more singular vectors of α than their number.
_SPARE_VECTORS = 6
_ALTERNATIONS = 20
_MULTIPOLE_BINS = 24
# For each side of a triangle, the other two.
_NEXT, _PREVIOUS = [1, 2, 0], [2, 0, 1]


@dataclass(frozen=True)
class NonGaussianFactors:
    """The recipe for a^NG, in µK at f_NL = 1. The maps b_s and c_t have unit variance.

        b_s = synthesis(input_windows[s] a^G)        B_q = Σ_s node_mixing[q, s] b_s
        c_t = Σ_q output_mixing[t, q] B_q²           a^NG = Σ_t output_windows[t] analysis(c_t)

    Attributes
    ----------
    input_windows : (r_in, fields, lmax + 1)
    node_mixing : (q, r_in)
        The q = r_in (r_in + 1) / 2 squares span every quadratic form in the b_s.
    output_mixing : (r_out, q)
    output_windows : (r_out, fields, lmax + 1)
    """

    input_windows: np.ndarray
    node_mixing: np.ndarray
    output_mixing: np.ndarray
    output_windows: np.ndarray


@dataclass(frozen=True)
class _Sample:
    """Triangles' (3, n) sides and (n,) Fisher weights, and K (3, n) with each side as output."""

    sides: np.ndarray
    weights: np.ndarray
    kernel: np.ndarray


def nongaussian_factors(
    shape: Shape, spectra: np.ndarray, *, tolerance: float = 2.5e-4
) -> NonGaussianFactors:
    """Return the cheapest factors whose bispectrum is the local `shape` to within `tolerance`.

    `spectra`, (at least lmax + 1, 1, 1) in µK², is the temperature's that a^G is drawn from.
    `tolerance` bounds the squared error of the bispectrum, over its squared norm, in the noiseless
    Fisher metric; it is never less than 1 − cos². If no ranks up to 12 meet it, those are returned.
    """
    (all_alpha,), (all_beta,) = shape.factors[:, :2].transpose(1, 2, 0, 3)
    cl, node_weights = spectra[: all_alpha.shape[1], 0, 0], shape.weights / 6
    sides, counts = sample_triangles(cl.size - 1)
    alpha, beta = all_alpha.T[sides] * node_weights, all_beta.T[sides]
    pairs = beta[_NEXT] * beta[_PREVIOUS]
    sample = _Sample(sides, counts / cl[sides].prod(axis=0), (alpha * pairs).sum(axis=-1))
    crossed = alpha[_NEXT] * beta[_PREVIOUS] + beta[_NEXT] * alpha[_PREVIOUS]
    outputs = _singular_windows(all_alpha, pairs * node_weights, sample)
    inputs = _singular_windows(all_beta, crossed, sample)
    inputs /= np.sqrt(np.diag(_map_covariance(inputs, cl)))[:, None]
    for r_in, r_out in sorted(product(_RANKS, _RANKS), key=sum):
        factors = _fit(inputs[:r_in], outputs[: r_out + _SPARE_VECTORS], r_out, sample, cl)
        if _relative_error(factors, sample, cl) < tolerance:
            break
    return factors


def implied_shape(factors: NonGaussianFactors, spectra: np.ndarray) -> Shape:
    """Return the bispectrum of a^G + a^NG at first order, where a^G has these `spectra`."""
    alpha = np.tensordot(factors.output_mixing.T, factors.output_windows, 1)
    windows = np.tensordot(factors.node_mixing, factors.input_windows, 1)
    beta = np.einsum("qfl,lfg->qgl", windows, spectra[: alpha.shape[-1]])
    return local(np.ones(len(alpha)), alpha, beta)


def _singular_windows(kernel: np.ndarray, slopes: np.ndarray, sample: _Sample) -> np.ndarray:
    """Return (n, lmax + 1) functions that span a (q, lmax + 1) kernel, most important first.

    `slopes`, (3, triangles, q), are the derivatives of the bispectrum by the kernel on each side.
    The Fisher metric that they give is approximated as one over nodes times one over multipoles.
    """
    slopes = slopes * np.sqrt(sample.weights)[:, None]
    size = np.linalg.norm(kernel, axis=0)[sample.sides, None]
    node_metric = np.linalg.qr((slopes * size).reshape(-1, len(kernel)), mode="r")
    l = np.arange(2, kernel.shape[1])
    edges = np.unique(np.geomspace(2, l[-1] + 1, _MULTIPOLE_BINS + 1).round())
    in_bins, _ = np.histogram(sample.sides, edges, weights=(slopes**2).sum(axis=-1))
    density = in_bins / np.diff(edges)
    centres = np.log(edges[1:] * edges[:-1]) / 2
    scale = np.exp(np.interp(np.log(l + 0.5), centres, np.log(density)) / 2)
    vectors = np.linalg.svd(node_metric @ kernel[:, 2:] * scale, full_matrices=False).Vh
    return np.pad(vectors / scale, [(0, 0), (2, 0)])


def _fit(
    inputs: np.ndarray, outputs: np.ndarray, r_out: int, sample: _Sample, cl: np.ndarray
) -> NonGaussianFactors:
    """Fit K with quadratic forms in the `inputs` and r_out mixtures of the `outputs`."""
    rows, columns = np.triu_indices(len(inputs))
    node_mixing = (np.eye(len(inputs))[rows] + np.eye(len(inputs))[columns]) / 2
    beta = (node_mixing @ inputs).T[sample.sides]
    # The beam and noise move the information to lower l, so those triangles count for more here.
    root = np.sqrt(sample.weights / sample.sides[2])
    pairs = beta[_NEXT] * beta[_PREVIOUS] * root[:, None]
    design = (outputs.T[sample.sides, :, None] * pairs[:, :, None]).reshape(sample.sides.size, -1)
    gram, overlap = design.T @ design, (sample.kernel * root).ravel() @ design
    blend = np.eye(len(outputs), r_out)
    for _ in range(_ALTERNATIONS):
        mixing = _solve_within(np.kron(blend, np.eye(rows.size)), gram, overlap).reshape(r_out, -1)
        blend = _solve_within(np.kron(np.eye(len(outputs)), mixing.T), gram, overlap)
        blend = blend.reshape(-1, r_out)
    covariance = node_mixing @ _map_covariance(inputs, cl) @ node_mixing.T
    dispersion = np.sqrt(2 * np.diag(mixing @ covariance**2 @ mixing.T))[:, None]
    input_windows = np.pad(inputs[:, 2:] / cl[2:], [(0, 0), (2, 0)])
    output_windows = dispersion * (blend.T @ outputs)
    return NonGaussianFactors(
        input_windows[:, None], node_mixing, mixing / dispersion, output_windows[:, None]
    )


def _solve_within(basis: np.ndarray, gram: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Solve the normal equations for the coefficients of the columns of `basis`."""
    reduced = basis.T @ gram @ basis
    scale = np.diag(reduced) ** -0.5
    # A slight ridge holds down the combinations that the triangles hardly constrain.
    ridged = scale[:, None] * reduced * scale + 1e-8 * np.eye(len(scale))
    return scale * np.linalg.solve(ridged, scale * (overlap @ basis))


def _map_covariance(kernels: np.ndarray, cl: np.ndarray) -> np.ndarray:
    """Return the (n, n) covariance in a pixel of the sky filtered by each kernel over C_l."""
    l = np.arange(2, cl.size)
    return (kernels[:, l] * (2 * l + 1) / (4 * np.pi * cl[l])) @ kernels[:, l].T


def _relative_error(factors: NonGaussianFactors, sample: _Sample, cl: np.ndarray) -> float:
    exact = 2 * sample.kernel.sum(axis=0)
    error = implied_shape(factors, cl[:, None, None])(*sample.sides) - exact
    return float(sample.weights @ error**2 / (sample.weights @ exact**2))
