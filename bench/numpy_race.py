"""Race hocket's allreduce against mpi4py's, from NumPy. Start it with `mpirun -n 2`; see docs/python.md."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import hocket
import numpy
from mpi4py import MPI

BATCH_SECONDS = 0.01


@dataclass
class Rival:
    allreduce: Callable[..., object]
    describe: Callable[[object], object] = lambda array: array


def time_batch(rival: Rival, size: int, calls: int) -> float:
    """Microseconds a call on the slowest rank, with the input rewritten before each."""
    world = MPI.COMM_WORLD
    data, out = numpy.zeros(size // 4, numpy.float32), numpy.zeros(size // 4, numpy.float32)
    rewrite, inputs = data.data, [(data + turn + world.rank).data for turn in (1, 2)]
    allreduce, source, target = rival.allreduce, rival.describe(data), rival.describe(out)
    world.Barrier()
    start = time.perf_counter()
    for call in range(calls):
        rewrite[:] = inputs[call & 1]
        allreduce(source, target)
    seconds = time.perf_counter() - start
    if not (out == sum(1 + (calls - 1) % 2 + rank for rank in range(world.size))).all():
        raise SystemExit(f"{allreduce} gave a wrong sum")
    return float(world.allreduce(seconds, MPI.MAX)) / calls * 1e6


def race(theirs: Rival, ours: Rival, size: int, rounds: int) -> tuple[float, float, float]:
    """The median of the paired ratios, and each side's median time."""
    slower = max(time_batch(rival, size, 100) for rival in (theirs, ours))
    calls = max(10, int(BATCH_SECONDS * 1e6 / slower))
    times: tuple[list[float], list[float]] = [], []
    for turn in range(rounds):
        for which in (turn % 2, 1 - turn % 2):
            times[which].append(time_batch((theirs, ours)[which], size, calls))
    return median(their / our for their, our in zip(*times)), median(times[0]), median(times[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[32, 1 << 10, 256 << 10], help="in bytes")
    parser.add_argument("--rounds", type=int, default=45, help="pairs of batches for each size")
    options = parser.parse_args()
    if options.rounds < 1 or any(size < 4 or size % 4 for size in options.sizes):
        parser.error("--rounds must be 1 or more, and --sizes positive multiples of 4")

    world = MPI.COMM_WORLD
    with hocket.init(world.rank, world.size, allgather=world.allgather) as comm:
        # mpi4py takes bare arrays, or arrays with their type. The form that does better counts.
        forms = [Rival(world.Allreduce), Rival(world.Allreduce, lambda array: (array, MPI.FLOAT))]
        lines = ["| Size | mpi4py's µs | hocket's µs | Ratio |", "| --- | ---: | ---: | ---: |"]
        for size in options.sizes:
            ratio, theirs, ours = min(
                race(form, Rival(comm.allreduce), size, options.rounds) for form in forms
            )
            lines.append(f"| {size} B | {theirs:.2f} | {ours:.2f} | {ratio:.2f} |")
    if world.rank == 0:
        print(MPI.get_vendor(), *lines, sep="\n")


if __name__ == "__main__":
    main()
