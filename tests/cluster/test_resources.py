import pytest

from fnlhpc.cluster import resources
from fnlhpc.config.load import load_config
from fnlhpc.errors import InputError
from fnlhpc.parallel import Communicator


def estimate(nside, **simulations):
    tables = {"sky": {"nside": nside}, "channel": {"beam_fwhm_arcmin": 5}}
    config = load_config({**tables, "simulations": simulations})
    return resources.estimate_resources(config, nside=nside, lmax=2 * nside)


def test_cost_grows_with_the_simulations_and_the_cube_of_the_resolution():
    base_s = estimate(512, gaussian=100, pairs=20).simulation_s
    assert estimate(1024, gaussian=100, pairs=20).simulation_s == pytest.approx(8 * base_s)
    doubled = estimate(512, gaussian=100, test_gaussian=100, pairs=20, rotations=True)
    assert doubled.simulation_s == pytest.approx(2 * base_s)


def test_the_ranks_of_a_node_must_fit_together(monkeypatch):
    planck, comm = estimate(2048), Communicator()
    one_rank = planck.rank_bytes(ranks=1, nthreads=1)
    monkeypatch.setattr(resources, "memory_bytes", lambda: 1.5 * one_rank)
    resources.check_memory(planck, comm=comm, nthreads=1)
    comm.node_cpus *= 2
    with pytest.raises(InputError, match="fewer ranks"):
        resources.check_memory(planck, comm=comm, nthreads=1)
    monkeypatch.setattr(resources, "memory_bytes", lambda: 0.5 * one_rank)
    with pytest.raises(InputError, match=r"sky\.nside"):
        resources.check_memory(planck, comm=comm, nthreads=1)
