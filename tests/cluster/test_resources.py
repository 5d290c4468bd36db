import tracemalloc

import numpy as np
import pytest

from fnlhpc.cluster import resources
from fnlhpc.cluster.mpi import World
from fnlhpc.cluster.network_cost import network_cost
from fnlhpc.config.load import load_config
from fnlhpc.config.schema import NetworkTable
from fnlhpc.errors import InputError
from fnlhpc.estimators.network.rows import Rows
from fnlhpc.estimators.network.trajectory import Training
from fnlhpc.estimators.options import Options


def estimate(nside, network=None, **simulations):
    tables = {"sky": {"nside": nside}, "channel": {"beam_fwhm_arcmin": 5}}
    config = load_config({**tables, "simulations": simulations, "network": network or {}})
    return resources.estimate_resources(config)


def test_cost_grows_with_the_simulations_and_the_cube_of_the_resolution():
    base_s = estimate(512, gaussian=100, pairs=20).simulation_s
    unlensed, lensed = (estimate(1024, gaussian=100, pairs=20, lensing=on) for on in (False, None))
    assert unlensed.simulation_s == pytest.approx(8 * base_s)
    assert lensed.simulation_s > 1.5 * unlensed.simulation_s
    doubled = estimate(512, gaussian=100, test_gaussian=100, pairs=20, rotations=True)
    assert doubled.simulation_s == pytest.approx(2 * base_s)


def test_the_ranks_of_a_node_must_fit_together(monkeypatch):
    planck, comm = estimate(2048), World()
    one_rank = planck.rank_bytes(ranks=1, nthreads=1)
    monkeypatch.setattr(resources, "memory_bytes", lambda: 1.5 * one_rank)
    resources.check_memory(planck, comm=comm, nthreads=1)
    comm.node_cpus *= 2
    with pytest.raises(InputError, match="fewer ranks"):
        resources.check_memory(planck, comm=comm, nthreads=1)
    monkeypatch.setattr(resources, "memory_bytes", lambda: 0.5 * one_rank)
    with pytest.raises(InputError, match=r"sky\.nside"):
        resources.check_memory(planck, comm=comm, nthreads=1)


@pytest.mark.parametrize(
    "network", [{"hidden_nodes": 8}, {"classes": 101}, {"stop": "evidence"}], ids=str
)
def test_a_harder_network_is_given_more_time(network):
    assert estimate(64, network).training_s > estimate(64).training_s + 1


def test_a_wide_network_needs_hours_and_gigabytes_on_every_rank(monkeypatch):
    wide = estimate(64, {"hidden_nodes": 1000})
    assert wide.wall_s(ranks=100, nthreads=1) > 3600
    # The preconditioner alone is a 1000 × 1000 block of doubles for each of 680 inputs.
    assert wide.rank_bytes(ranks=100, nthreads=1) > 680 * 8e6
    monkeypatch.setattr(resources, "memory_bytes", lambda: 4e9)
    with pytest.raises(InputError, match="hidden_nodes"):
        resources.check_memory(wide, comm=World(), nthreads=1)


@pytest.mark.parametrize("shape", [{"hidden_nodes": 60}, {"classes": 61}], ids=str)
def test_a_networks_modelled_memory_is_what_training_takes(shape):
    inputs, rows, rng = 40, 200, np.random.default_rng(0)
    train, held_out = (
        Rows(rng.standard_normal((rows, inputs), np.float32), rng.uniform(-1, 1, rows), rows)
        for _ in range(2)
    )
    tracemalloc.start()
    Training(train, held_out, Options(**shape)).layers()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    cost = network_cost(NetworkTable(**shape), inputs=inputs, rows=rows, unseen=0)
    assert cost.rank_bytes + cost.divided_bytes == pytest.approx(peak_bytes, rel=0.25)
