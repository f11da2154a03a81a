"""Race hocket's allreduce against mpi4py's, from NumPy. Start it with `mpirun -n 2`; see docs/python.md."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from statistics import median

import numpy
from mpi4py import MPI

import hocket

BATCH_SECONDS = 0.01


def time_batch(allreduce: Callable[..., object], size: int, calls: int) -> float:
    """Microseconds a call on the slowest rank, with the input rewritten before each."""
    world = MPI.COMM_WORLD
    data, out = numpy.zeros(size // 4, numpy.float32), numpy.zeros(size // 4, numpy.float32)
    rewrite, inputs = memoryview(data), [memoryview(data + turn + world.rank) for turn in (1, 2)]
    world.Barrier()
    start = time.perf_counter()
    for call in range(calls):
        rewrite[:] = inputs[call & 1]
        allreduce(data, out)
    seconds = time.perf_counter() - start
    if not (out == sum(1 + (calls - 1) % 2 + rank for rank in range(world.size))).all():
        raise SystemExit(f"{allreduce} gave a wrong sum")
    return float(world.allreduce(seconds, MPI.MAX)) / calls * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[32, 1 << 10, 256 << 10], help="in bytes")
    parser.add_argument("--rounds", type=int, default=45, help="pairs of batches for each size")
    options = parser.parse_args()
    if options.rounds < 1 or any(size < 4 or size % 4 for size in options.sizes):
        parser.error("--rounds must be 1 or more, and --sizes positive multiples of 4")

    world = MPI.COMM_WORLD
    with hocket.init(world.rank, world.size, allgather=world.allgather) as comm:
        rivals = [world.Allreduce, comm.allreduce]
        lines = ["| Size | mpi4py's µs | hocket's µs | Ratio |", "| --- | ---: | ---: | ---: |"]
        for size in options.sizes:
            slower = max(time_batch(rival, size, 100) for rival in rivals)
            calls = max(10, int(BATCH_SECONDS * 1e6 / slower))
            theirs: list[float] = []
            ours: list[float] = []
            for turn in range(options.rounds):
                for which in (turn % 2, 1 - turn % 2):
                    (theirs, ours)[which].append(time_batch(rivals[which], size, calls))
            ratio = median(their / our for their, our in zip(theirs, ours))
            lines.append(f"| {size} B | {median(theirs):.2f} | {median(ours):.2f} | {ratio:.2f} |")
    if world.rank == 0:
        print(MPI.get_vendor(), *lines, sep="\n")


if __name__ == "__main__":
    main()
