"""Race hocket against Open MPI, MPICH and UCC, and print Markdown tables. See docs/performance.md."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

import peers

COLLECTIVES = ["allreduce", "allgather", "reduce_scatter", "alltoall", "broadcast"]
SIZES = [32, 1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20]
CROWDED_RANKS = 8
CROWDED_MOST_BYTES = 4 << 20


@dataclass
class Rounds:
    """Microseconds a call in batches that took turns."""

    theirs: list[float] = field(default_factory=list)
    ours: list[float] = field(default_factory=list)

    def ratio(self) -> float:
        return median(theirs / ours for theirs, ours in zip(self.theirs, self.ours))


Cell = tuple[str, int]
Results = dict[Cell, dict[str, Rounds]]


def counts_in_summary(cell: Cell) -> bool:
    """A peer's root returns from a small broadcast at once; ours waits for the mismatch check."""
    return cell[0] != "broadcast" or cell[1] > 4096


def size_name(size: int) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def measure(
    options: argparse.Namespace, rivals: list[peers.Peer], ranks: int, names: list[str], sizes: list[int]
) -> Results:
    results: Results = defaultdict(lambda: defaultdict(Rounds))
    programs = [peers.build(peer, options.peers, options.build) for peer in rivals]
    for run in range(options.runs):
        for peer, program in zip(rivals, programs):
            print(f"run {run + 1} of {options.runs}: {ranks} ranks, {peer.name}", file=sys.stderr)
            command = [*peers.launch_command(peer, options.peers, ranks), str(program), ",".join(names)]
            output = subprocess.check_output(command + [str(size) for size in sizes], text=True, timeout=900)
            for words in map(str.split, output.splitlines()):
                if words and words[0] in names:
                    rounds = results[words[0], int(words[1])][peer.name]
                    rounds.theirs.append(float(words[2]))
                    rounds.ours.append(float(words[3]))
    return results


def best_peer(results: Results, cell: Cell) -> tuple[str, Rounds]:
    return min(results[cell].items(), key=lambda item: item[1].ratio())


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] + ["---:"] * (len(header) - 1), *rows]:
        print("| " + " | ".join(row) + " |")
    print()


def print_ratios(results: Results, names: list[str], sizes: list[int]) -> None:
    ratios = {cell: best_peer(results, cell)[1].ratio() for cell in results}
    texts = {cell: f"{r:.2f}" if counts_in_summary(cell) else f"({r:.2f})" for cell, r in ratios.items()}
    print_table(["", *map(size_name, sizes)], [[n, *(texts[n, size] for size in sizes)] for n in names])
    counted = [ratio for cell, ratio in ratios.items() if counts_in_summary(cell)]
    if counted:
        print(f"Geometric mean {geometric_mean(counted):.2f}, lowest cell {min(counted):.2f}.\n")


def print_times(results: Results) -> None:
    rows = []
    for cell in results:
        name, rounds = best_peer(results, cell)
        times = [f"{median(rounds.theirs):,.2f}", f"{median(rounds.ours):,.2f}"]
        rows.append([cell[0], size_name(cell[1]), name, *times])
    print_table(["Collective", "Size", "Best peer", "Its µs", "hocket's µs"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="hocket's build folder")
    parser.add_argument("--peers", type=Path, default=Path("build/peers"), help="holds openmpi/ and mpich/")
    parser.add_argument("--runs", type=int, default=5, help="launches for each peer, of 9 rounds each")
    parser.add_argument("--collectives", nargs="+", choices=COLLECTIVES, default=COLLECTIVES)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="in bytes")
    parser.add_argument("--only", choices=["shm", "tcp", "crowded"], help="run one of the races")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be 1 or more")
    options.build, options.peers = options.build.resolve(), options.peers.resolve()
    peers.install(options.peers)
    print(f"Peers: {peers.versions(options.peers)}\n")

    if options.only in (None, "shm"):
        results = measure(options, peers.PEERS, 2, options.collectives, options.sizes)
        print("Two ranks: the best peer's time over hocket's\n")
        print_ratios(results, options.collectives, options.sizes)
        print_times(results)
    names = [name for name in options.collectives if name != "broadcast"]
    if options.only in (None, "tcp") and names:
        results = measure(options, [peers.TCP_PEER], 2, names, options.sizes)
        print("Two ranks over TCP: Open MPI's time over hocket's\n")
        print_ratios(results, names, options.sizes)
        print_times(results)
    sizes = [size for size in options.sizes if size <= CROWDED_MOST_BYTES]
    if options.only in (None, "crowded") and sizes:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        results = measure(options, [peers.CROWDED_PEER], CROWDED_RANKS, ["allreduce"], sizes)
        print(f"{CROWDED_RANKS} ranks on two cores: Open MPI's time over hocket's\n")
        print_ratios(results, ["allreduce"], sizes)
        print_times(results)


if __name__ == "__main__":
    main()
