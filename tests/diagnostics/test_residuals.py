import numpy as np
import pytest

from fnlhpc.diagnostics.residuals import check_residuals

SIMULATED = np.random.default_rng(0).normal(size=(200, 6))
SLOPES = np.array([[1.0, 1, 0, 0, 0, 0], [0, 1, 0, 0, 0, 0]])


def test_any_amount_of_the_fitted_shapes_leaves_chi2_as_it_was():
    plain, loud = (
        check_residuals(SIMULATED[0] + [size, -size] @ SLOPES, SIMULATED, SLOPES, np.eye(6))
        for size in (0, 500)
    )
    expected = np.sum((SIMULATED[0] - SIMULATED.mean(axis=0))[2:] ** 2)
    assert [plain["details"]["chi2"], loud["details"]["chi2"]] == pytest.approx([expected] * 2)


@pytest.mark.parametrize(("size", "is_refused"), [(10, False), (50, True)])
def test_only_a_gross_amount_of_another_shape_is_refused(size, is_refused):
    found = check_residuals(size * np.eye(6)[4], SIMULATED, SLOPES, np.eye(6))
    assert found["details"]["p_value"] < 0.01
    assert bool(found["problem"]) == is_refused
