"""Races hocket against Gloo through torch.distributed, and prints Markdown. See docs/pytorch.md.

The rivals take turns inside the same two processes, and a figure is the median of the paired ratios.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean, median
from typing import Any

import torch
import torch.distributed as dist
import torch.multiprocessing
from torch import nn

RANKS = 2
SIZES = [1 << 10, 16 << 10, 256 << 10, 4 << 20, 64 << 20]


@dataclass
class Step:
    call: Callable[[], object]
    rewrite: Callable[[], object] = lambda: None


@dataclass
class Result:
    """Medians. Times are seconds a call."""

    theirs: float
    ours: float
    ratio: float
    ratio_with_rewrites: float


def timed(step: Step, calls: int) -> list[float]:
    """Seconds a call on the slower rank, without and with the rewrite. A first call is not timed."""
    call, rewrite, clock, in_calls = step.call, step.rewrite, time.perf_counter, 0.0
    dist.barrier()
    rewrite()
    call()
    start = clock()
    for _ in range(calls):
        rewrite()
        before = clock()
        call()
        in_calls += clock() - before
    times = torch.tensor([in_calls, clock() - start], dtype=torch.float64) / calls
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return times.tolist()


def race(theirs: Step, ours: Step, seconds: float) -> Result:
    """Batches take turns for about `seconds`. Ranks decide by times that they share, and so stay in step."""
    steps = theirs, ours
    calls = [max(1, int(seconds / 30 / min(timed(step, 1)[1] for _ in range(3)))) for step in steps]
    rounds: list[tuple[float, ...]] = []
    spent = 0.0
    while spent < seconds or len(rounds) < 7:
        order = (0, 1) if len(rounds) % 2 else (1, 0)
        times = {side: timed(steps[side], calls[side]) for side in order}
        (their_call, their_whole), (our_call, our_whole) = times[0], times[1]
        rounds.append((their_call, our_call, their_call / our_call, their_whole / our_whole))
        spent += their_whole * (calls[0] + 1) + our_whole * (calls[1] + 1)
    return Result(*map(median, zip(*rounds)))


def collective(name: str, size: int, group: Any) -> tuple[Step, torch.Tensor]:
    """Gives the step and its output. `size` is that of the larger buffer."""
    count, rank = size // 4, dist.get_rank()
    whole, other, piece = torch.zeros(count), torch.zeros(count), torch.zeros(count // RANKS)
    # PyTorch 2.14 has new names for two of these, and its old ones warn on every call.
    gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
    scatter = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)
    input, output, call = {
        "all_reduce": (whole, whole, lambda: dist.all_reduce(whole, group=group)),
        "all_gather_into_tensor": (piece, whole, lambda: gather(whole, piece, group=group)),
        "reduce_scatter_tensor": (whole, piece, lambda: scatter(piece, whole, group=group)),
        "all_to_all_single": (whole, other, lambda: dist.all_to_all_single(other, whole, group=group)),
        "broadcast": (whole, whole, lambda: dist.broadcast(whole, 0, group=group)),
    }[name]
    fresh = torch.arange(len(input)).remainder(251).float() + rank
    # A copy through NumPy's buffers costs a small call far less than Tensor.copy_ does.
    target, source = memoryview(input.numpy()), memoryview(fresh.numpy())

    def rewrite() -> None:
        target[:] = source

    return Step(call, rewrite), output


def size_name(size: int) -> str:
    return f"{size >> 20} MiB" if size >= 1 << 20 else f"{size >> 10} KiB"


def report(text: str = "") -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def race_collectives(options: argparse.Namespace, gloo: Any, hocket: Any) -> None:
    report("Gloo's time over hocket's, with both in µs:\n")
    report(
        "| | " + " | ".join(map(size_name, options.sizes)) + " |\n| --- |" + " ---: |" * len(options.sizes)
    )
    results = []
    for name in (
        "all_reduce",
        "all_gather_into_tensor",
        "reduce_scatter_tensor",
        "all_to_all_single",
        "broadcast",
    ):
        cells = []
        for size in options.sizes:
            (theirs, expected), (ours, output) = collective(name, size, gloo), collective(name, size, hocket)
            result = race(theirs, ours, options.seconds)
            if not torch.equal(output, expected):
                raise RuntimeError(f"{name} of {size} bytes: hocket and Gloo disagree")
            results.append(result)
            cells.append(f"{result.ratio:.1f} ({result.theirs * 1e6:,.0f} / {result.ours * 1e6:,.0f})")
        report(f"| `{name}` | " + " | ".join(cells) + " |")
    for what, ratios in (
        ("The calls alone", [result.ratio for result in results]),
        ("With the rewrites timed too", [result.ratio_with_rewrites for result in results]),
    ):
        report(f"\n{what}: geometric mean {geometric_mean(ratios):.1f}, lowest cell {min(ratios):.2f}.")


def race_fake(options: argparse.Namespace, _: Any, hocket: Any) -> None:
    import torch.testing._internal.distributed.fake_pg  # noqa: F401  (registers it)

    fake = dist.new_group(backend="fake")
    steps = [collective("all_reduce", 1 << 10, group)[0] for group in (fake, hocket)]
    result = race(steps[0], steps[1], options.seconds)
    report(
        f"\nA 1 KiB all_reduce takes {1 / result.ratio:.2f} times as long as on the fake back end: "
        f"{result.ours * 1e6:.2f} µs against {result.theirs * 1e6:.2f}.\n"
    )


def training(kind: str, group: Any) -> tuple[Step, list[float]]:
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.fsdp import fully_shard

    torch.manual_seed(0)
    blocks = [nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, batch_first=True) for _ in range(4)]
    model: nn.Module = nn.Sequential(nn.Embedding(1000, 256), *blocks, nn.Linear(256, 1000))
    if kind == "DDP":
        model = nn.parallel.DistributedDataParallel(model, process_group=group)
    else:
        for module in (*blocks, model):
            fully_shard(module, mesh=DeviceMesh.from_group(group, "cpu"))
    warnings.filterwarnings("ignore", ".*returned a view tensor")  # nothing here writes to it
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    generator, losses = torch.Generator().manual_seed(dist.get_rank()), []

    def step() -> None:
        tokens = torch.randint(1000, (2, 65), generator=generator)
        loss = nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        losses.append(loss.item())

    return Step(step), losses


def race_training(options: argparse.Namespace, gloo: Any, hocket: Any) -> None:
    for kind in ("DDP", "FSDP2"):
        (theirs, expected), (ours, losses) = training(kind, gloo), training(kind, hocket)
        result = race(theirs, ours, 8 * options.seconds)
        shared = min(len(losses), len(expected))
        torch.testing.assert_close(losses[:shared], expected[:shared], rtol=1e-4, atol=0)
        report(
            f"A {kind} step is {result.ratio:.2f} times as fast as with Gloo: "
            f"{result.ours * 1e3:.1f} ms against {result.theirs * 1e3:.1f}."
        )


PARTS = {"collectives": race_collectives, "fake": race_fake, "training": race_training}


def run_rank(rank: int, options: argparse.Namespace, folder: str) -> None:
    torch.set_num_threads(1)  # as torchrun does
    dist.init_process_group("hocket", init_method=f"file://{folder}/store", rank=rank, world_size=RANKS)
    gloo, hocket = dist.new_group(backend="gloo"), dist.new_group(backend="hocket")
    for part in options.parts:
        PARTS[part](options, gloo, hocket)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="bytes, in whole KiB")
    parser.add_argument("--seconds", type=float, default=1.2, help="for each cell (default: 1.2)")
    options = parser.parse_args()
    if options.seconds <= 0 or any(size <= 0 or size % 1024 for size in options.sizes):
        parser.error("--seconds must be above 0, and --sizes whole numbers of KiB, in bytes")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(run_rank, (options, folder), RANKS, start_method="fork")  # type: ignore[attr-defined,no-untyped-call]


if __name__ == "__main__":
    main()
