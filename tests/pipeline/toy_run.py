"""A run with a toy simulation, for real processes and ranks. Its argument is JSON options."""

import json
import os
import signal
import sys
import time

import numpy as np

from fnlhpc.errors import InputError
from fnlhpc.cluster.mpi import abort_on_error
from fnlhpc.cluster.scheduler import compute_missing, gather
from fnlhpc.sky.streams import stream
from fnlhpc.store.directory import RunDirectory


def toy_record(kind, index):
    random = stream(1, kind, index)
    return {"toy/cubic": random.normal(size=(4, 50)), "index": np.int64(index)}


def main(out, wanted, *, nthreads=1, at=None, event=None):
    def compute(kind, index):
        if [kind, index] == at:
            if event == "bug":
                raise ZeroDivisionError("toy bug")
            if event == "mistake":
                raise InputError("toy mistake")
            os.kill(os.getpid(), signal.Signals[event])
        if at:
            time.sleep(0.03)
        return toy_record(kind, index)

    with abort_on_error() as comm:
        directory = RunDirectory(out)
        with directory.lock(comm=comm):
            comm.on_root(lambda: directory.setup.exists() or directory.write_setup({}, {}))
            compute_missing(directory, wanted, lambda: compute, comm=comm, nthreads=nthreads)
            gather(directory, wanted, comm=comm)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
