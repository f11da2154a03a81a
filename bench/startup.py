"""Time start-up against Open MPI, count its traffic, and print Markdown tables. See docs/startup.md."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import peers
from race import print_table

# What hocket_init gathers in a job on many hosts: who each rank is, where it listens, and its verdict.
RECORD_BYTES = ["176", "106", "1"]
MEASURED_RANKS = 256
SIMULATED_RANKS = 100_000


def build_mpi_program(folder: Path, hocket_build: Path) -> Path:
    prefix = folder / peers.CROWDED_PEER.environment
    program = hocket_build / "startup-openmpi"
    command = [os.environ.get("CC", "cc"), "-O2", "-o", str(program), str(peers.SOURCES / "startup_mpi.c")]
    command += [f"-I{prefix / 'include'}", f"-L{prefix / 'lib'}", f"-Wl,-rpath,{prefix / 'lib'}", "-lmpi"]
    subprocess.run(command, check=True)
    return program


def hocket_run(build: Path, ranks: int, program: str) -> list[str]:
    return [str(build / "bin" / "hocket"), "run", "-n", str(ranks), str(build / "bin" / program)]


def time_job(command: list[str], ranks: int) -> tuple[float, float]:
    """Seconds from the launch until rank 0 has printed the sum, and until the launcher has ended."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
        assert job.stdout
        answer = job.stdout.readline()
        answered = time.perf_counter()
        job.communicate()
    if job.returncode or answer.split()[-1:] != [str(ranks)]:
        sys.exit(f"{command[0]} printed {answer!r} and ended with {job.returncode}")
    return answered - start, time.perf_counter() - start


def race(options: argparse.Namespace) -> None:
    peers.install(options.peers)
    ranks = options.ranks
    mpirun = peers.launch_command(peers.CROWDED_PEER, options.peers, ranks)
    commands = {
        "mpirun": [*mpirun, str(build_mpi_program(options.peers, options.build))],
        "hocket run": hocket_run(options.build, ranks, "startup_hocket"),
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for run in range(options.runs):
        print(f"run {run + 1} of {options.runs}", file=sys.stderr)
        for name, command in commands.items():
            times[name].append(time_job(command, ranks))
    print(f"Launch, start-up and one allreduce with {ranks} ranks: median seconds of {options.runs} runs")
    print(f"Peers: {peers.versions(options.peers)}\n")
    rows = []
    for moment, label in enumerate(["Until the sum is printed", "Until the launcher ends"]):
        theirs, ours = ([run[moment] for run in runs] for runs in times.values())
        spans = [f"{median(runs):.3f} ({min(runs):.3f} to {max(runs):.3f})" for runs in (theirs, ours)]
        rows.append([label, *spans, f"{median(ours) / median(theirs):.3f}"])
    print_table(["", *commands, "Ratio"], rows)


def traffic_row(ranks: int, per_root: int, method: str, command: list[str]) -> list[str]:
    settings = {**os.environ, "HOCKET_RANKS_PER_ROOT": str(per_root)}
    counts = subprocess.check_output(command + RECORD_BYTES, env=settings, text=True).split()[-3:]
    return [f"{ranks:,}", f"{-(-ranks // per_root):,}", method, *(f"{int(count):,}" for count in counts)]


def count_traffic(build: Path) -> None:
    measure = [*hocket_run(build, MEASURED_RANKS, "startup_traffic"), "measure"]
    rows = []
    for ranks in (MEASURED_RANKS, SIMULATED_RANKS):
        for per_root in (ranks, 128, 16):
            simulate = [str(build / "bin" / "startup_traffic"), "simulate", str(ranks), str(per_root)]
            if ranks == MEASURED_RANKS:
                rows.append(traffic_row(ranks, per_root, "measured", measure))
            rows.append(traffic_row(ranks, per_root, "simulated", simulate))
    print("The most at any one process\n")
    print_table(["Ranks", "Roots", "Method", "Connections", "Bytes sent", "Bytes received"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="hocket's build folder")
    parser.add_argument("--peers", type=Path, default=Path("build/peers"), help="holds openmpi/ and mpich/")
    parser.add_argument("--runs", type=int, default=5, help="launches of each")
    parser.add_argument("--ranks", type=int, default=128, help="in the timed job")
    parser.add_argument("--only", choices=["time", "traffic"], help="run one of the two parts")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be 1 or more")
    options.build, options.peers = options.build.resolve(), options.peers.resolve()
    targets = ["--target", "hocket_cli", "startup_hocket", "startup_traffic"]
    subprocess.run(["cmake", "--build", str(options.build), *targets], check=True, stdout=sys.stderr)
    if options.only != "traffic":
        race(options)
    if options.only != "time":
        count_traffic(options.build)


if __name__ == "__main__":
    main()
