"""Races hocket.ray against Ray's Gloo group in the same two actors, and times the report of a death.

Run it as: scripts/ray-offline.sh python bench/ray_race.py
"""

import argparse
import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import hocket
import hocket.ray
import numpy as np
import ray

CALLS = ("allreduce", "broadcast", "allgather", "reducescatter")
SECONDS_PER_BATCH = 0.02


def prepare(library: Any, call: str, data: Any, pieces: list[Any]) -> Callable[[], None]:
    arguments = {"allgather": (pieces, data), "reducescatter": (data, pieces)}.get(call, (data,))
    function = getattr(library, call)
    return lambda: function(*arguments)


class Racer:
    def join(self, rank: int) -> None:
        self.libraries = [importlib.import_module("ray.util.collective"), hocket.ray]
        for library in self.libraries:
            library.init_collective_group(2, rank, "gloo")

    def race(self, call: str, size: int, rounds: int) -> list[list[float]]:
        """Seconds a call for Gloo and for hocket, in each round. The input is rewritten before every call."""
        data, *pieces = (np.empty(size // 4, np.float32) for _ in range(3))
        inputs = pieces if call == "reducescatter" else [data]

        def batch(library: Any, repeats: int) -> float:
            run = prepare(library, call, data, pieces)
            hocket.ray.barrier()
            began = time.perf_counter()
            for _ in range(repeats):
                for array in inputs:
                    array.fill(hocket.ray.get_rank() + 1 if repeats == 1 else 1)
                run()
            seconds = np.array([(time.perf_counter() - began) / repeats])
            hocket.ray.allreduce(seconds, op=hocket.ray.ReduceOp.MAX)
            return float(seconds[0])

        results = []
        for library in self.libraries:
            batch(library, 1)
            results.append(np.concatenate(pieces if call == "allgather" else [data]))
        if not np.array_equal(results[0], results[1]):
            raise RuntimeError(f"Gloo and hocket disagree on {call}")
        counts = [max(2, int(SECONDS_PER_BATCH / batch(library, 5))) for library in self.libraries]
        return [list(map(batch, self.libraries, counts)) for _ in range(rounds)]

    def wait_for_the_dead(self, name: str) -> float:
        try:
            hocket.ray.barrier(name)
        except hocket.PeerLostError:
            return time.monotonic()
        raise RuntimeError("the barrier should have failed")


def seconds_to_report_a_death(racer: Any, survivor: Any, name: str, joined: bool) -> float:
    victim = racer.remote()
    ray.get(victim.__ray_call__.remote(lambda _: None))
    if not joined:
        victim.__ray_call__.remote(lambda _: time.sleep(60))
    hocket.ray.create_collective_group([survivor, victim], 2, [0, 1], group_name=name)
    noticed = survivor.wait_for_the_dead.remote(name)
    time.sleep(0.5)
    killed = time.monotonic()
    ray.kill(victim)
    return float(ray.get(noticed)) - killed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[32, 16 << 10, 4 << 20], help="bytes a tensor"
    )
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--deaths", type=int, default=5)
    options = parser.parse_args()
    if os.environ.get("RAY_USAGE_STATS_ENABLED") != "0" or not ray.__version__.startswith("2.54."):
        sys.exit("run this with Ray 2.54, through scripts/ray-offline.sh")

    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=200 << 20)
    racer: Any = ray.remote(num_cpus=0)(Racer)
    actors = [racer.remote() for _ in range(2)]
    ray.get([actor.join.remote(rank) for rank, actor in enumerate(actors)])
    print("| Call | Bytes | Gloo, µs | hocket, µs | Ratio |\n| --- | ---: | ---: | ---: | ---: |")
    for call in CALLS:
        for size in options.sizes:
            rounds = ray.get([actor.race.remote(call, size, options.rounds) for actor in actors])[0]
            gloo, ours = (statistics.median(times) * 1e6 for times in zip(*rounds, strict=True))
            ratio = statistics.median(theirs / own for theirs, own in rounds)
            print(f"| {call} | {size:,} | {gloo:,.0f} | {ours:,.1f} | {ratio:.1f} |", flush=True)
    for joined, when in ((True, "after"), (False, "before")) if options.deaths else ():
        times = [
            seconds_to_report_a_death(racer, actors[0], f"{when}{i}", joined) for i in range(options.deaths)
        ]
        print(f"An actor killed {when} it joined was reported within {max(times) * 1000:.0f} ms.")


if __name__ == "__main__":
    main()
