import numpy as np
import pytest

from fnlhpc.errors import InputError
from fnlhpc.sky.channel import Channel
from fnlhpc.sky.survey import Survey

NSIDE, LMAX, NPIX = 8, 16, 768


def survey_of(beam, noise_cl, signal):
    """Return a full sky whose beam, noise and signal are the same at every l."""
    variance = np.array(noise_cl, np.float32)[:, None] * NPIX / (4 * np.pi)
    channel = Channel("a", np.outer(beam, np.ones(3 * NSIDE)), variance)
    masks, spectra = np.ones((len(beam), NPIX), bool), np.tile(signal, (LMAX + 1, 1, 1))
    return Survey(NSIDE, 2, LMAX, masks, (channel,), spectra, fields=("T", "E")[: len(beam)])


@pytest.mark.parametrize("noise_cl", [0.0, 1.0])
def test_a_beam_with_no_signal_is_refused(noise_cl):
    survey = survey_of([0.0], [noise_cl], [[1.0]])
    with pytest.raises(InputError, match="beam is zero"):
        survey.gain(survey.covariance)


def test_the_gain_weights_two_correlated_fields_by_their_inverse_covariance():
    beam, signal = np.diag([0.9, 0.4]), np.array([[4.0, -1.5], [-1.5, 1.0]])
    survey = survey_of(beam.diagonal(), [0.3, 0.6], signal)
    observed = beam @ signal @ beam + np.diag([0.3, 0.6])
    np.testing.assert_allclose(survey.covariance[5], observed, rtol=1e-6)
    gain = survey.gain(survey.weighting_covariance)
    np.testing.assert_allclose(
        gain[5].T @ gain[5], beam @ np.linalg.inv(observed) @ beam, rtol=1e-6
    )
    assert not gain[:2].any()
