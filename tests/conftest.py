import os
from pathlib import Path

import pytest

from fnlhpc.kernels import available_instruction_sets

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public maps beside the checkout. CI must have it."""
    if not SHARED_DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{SHARED_DATA} is absent")
    return SHARED_DATA


@pytest.fixture(params=available_instruction_sets())
def instruction_set(request, monkeypatch):
    """Run the test on each build that this processor supports."""
    monkeypatch.setenv("FNLHPC_ISA", request.param)
    return request.param
