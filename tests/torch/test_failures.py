"""Mistakes and lost ranks, the faults that users of other back ends met among them."""

import os
import signal
import threading
import time
from datetime import timedelta

import hocket
import hocket.torch
import pytest
import torch
import torch.distributed as dist
from torch_job import both_shapes, die, needs_backend_class


@pytest.mark.parametrize("count", [99_999, 0, 1_000_000])
def test_counts_differ(job, count):
    def body(rank):
        with pytest.raises(hocket.MismatchError, match=f"rank 1 .*count {count},.*count 100000,") as caught:
            dist.all_reduce(torch.ones(count if rank == 1 else 100_000))
        assert caught.value.ranks == (1,)

    job.run(body)


def sparse(*shape):
    return torch.ones(shape).to_sparse()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "call",
    [
        lambda odd: dist.all_reduce_coalesced([torch.ones(1) for _ in range(2 + odd)]),
        lambda odd: dist.all_reduce(sparse(2, 3) if odd else sparse(3, 2)),
        lambda odd: dist.all_gather([torch.ones(2) for _ in range(3)], torch.ones(2 + odd)),
        lambda odd: dist.all_gather_into_tensor(
            *(torch.empty(n, dtype=torch.float8_e4m3fnuz if odd else torch.uint8) for n in (3, 1))
        ),
    ],
    ids=["list length", "sparse shape", "piece", "foreign type"],
)
def test_other_mismatches(job, call):
    def body(rank):
        with pytest.raises(hocket.MismatchError):
            call(rank == 1)

    job.run(body)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_bad_arguments_on_every_rank_leave_the_group_usable(job):
    ones = torch.ones
    calls = {
        "output has 5 elements": lambda: dist.all_gather_into_tensor(ones(5), ones(2)),
        "input has 5 elements": lambda: dist.reduce_scatter_tensor(ones(2), ones(5)),
        "one dtype": lambda: dist.reduce_scatter_tensor(ones(1), ones(3).double()),
        "list has 2 tensors": lambda: dist.all_gather([ones(1), ones(1)], ones(1)),
        "does not divide equally": lambda: dist.all_to_all_single(ones(4, 3), ones(4, 3)),
        "do not divide up": lambda: dist.all_to_all_single(ones(3), ones(3), [1, 1, 1], [2, 2, -1]),
        "expanded": lambda: dist.all_reduce(ones(1).expand(3)),
        "not dense": lambda: dist.broadcast(sparse(2), 0),
        "only SUM and AVG": lambda: dist.all_reduce(sparse(2), dist.ReduceOp.MAX),
        "moved but not reduced": lambda: dist.all_reduce(ones(1).to(torch.float8_e4m3fnuz)),
        "band": lambda: dist.all_reduce(ones(1), dist.ReduceOp.BAND),
        "root": lambda: dist.broadcast(ones(1), 3),
        "tag": lambda: dist.isend(ones(1), 0, tag=-1),
    }

    def body(rank):
        for text, call in calls.items():
            with pytest.raises(hocket.ArgumentError, match=text):
                call()
        tensor = ones(1)
        dist.all_reduce(tensor)
        assert tensor.item() == 3

    job.run(body)


def test_a_bad_argument_on_one_rank_reaches_the_others(job):
    def body(rank):
        error = hocket.ArgumentError if rank == 2 else hocket.MismatchError
        with pytest.raises(error, match="list has 2 tensors"):
            dist.all_gather([torch.ones(1) for _ in range(2 if rank == 2 else 3)], torch.ones(1))
        job.signal(f"done{rank}")
        job.wait_for("done0")
        job.wait_for("done1")

    job.run(body)


@both_shapes
@pytest.mark.parametrize("how", ["blocking", "wait", "future", "recv"])
def test_a_killed_rank_is_named(job, backend, how):
    def body(rank):
        if rank == 1:
            job.wait_for("joined0")
            job.wait_for("joined2")
            die()
        job.signal(f"joined{rank}")
        tensor = torch.ones(2)
        call = {
            "blocking": lambda: dist.all_reduce(tensor),
            "wait": lambda: dist.all_reduce(tensor, async_op=True).wait(),
            "future": lambda: dist.all_reduce(tensor, async_op=True).get_future().wait(),
            "recv": lambda: dist.recv(tensor, 1),
        }[how]
        with pytest.raises(RuntimeError if how == "future" else hocket.PeerLostError, match=r"rank 1 \(host"):
            call()

    job.run(body, backend=backend, killed=[1])


def test_a_subgroups_error_gives_the_global_rank(job):
    def body(rank):
        group = dist.new_group([1, 2])
        if rank == 2:
            job.wait_for("joined")
            die()
        if rank == 1:
            job.signal("joined")
            for _ in range(2):
                with pytest.raises(hocket.PeerLostError, match="rank 1 is global rank 2") as caught:
                    dist.all_reduce(torch.ones(1), group=group)
                assert (caught.value.ranks, caught.value.global_ranks) == ((1,), (2,))

    job.run(body, killed=[2])


@needs_backend_class
@both_shapes
def test_monitored_barrier_names_the_missing_ranks(job, backend):
    def body(rank):
        dist.monitored_barrier()
        if rank % 2:
            return job.wait_for("done0"), job.wait_for("done2")
        job.signal(f"ready{rank}")
        job.wait_for(f"ready{2 - rank}")
        with pytest.raises(hocket.TimeoutError, match="Ranks 1, 3 failed to pass") as caught:
            dist.monitored_barrier(timeout=timedelta(seconds=1), wait_all_ranks=True)
        job.signal(f"done{rank}")
        assert caught.value.ranks == (1, 3)

    job.run(body, 4, backend)


@pytest.mark.parametrize("source", ["setting", "argument", pytest.param("later", marks=needs_backend_class)])
def test_a_late_rank_times_out(job, monkeypatch, source):
    monkeypatch.setenv("HOCKET_TIMEOUT", "never")

    def body(rank):
        if source == "setting":
            os.environ["HOCKET_TIMEOUT"] = "2"
        group = dist.new_group(timeout=timedelta(seconds=2) if source == "argument" else None)
        if source == "later":
            dist.set_timeout(timedelta(seconds=0.3), group)
        if rank:
            return job.wait_for("done")
        with pytest.raises(hocket.TimeoutError, match="rank 1"):
            dist.all_reduce(torch.ones(1), group=group)
        job.signal("done")

    job.run(body, 2)


def test_a_passed_timeout_outlasts_the_setting(job, monkeypatch):
    monkeypatch.setenv("HOCKET_TIMEOUT", "100ms")

    def body(rank):
        time.sleep(0.5 * rank)
        dist.barrier()

    job.run(body, 2)


@both_shapes
def test_abort_ends_waits_on_every_rank(job, backend):
    def body(rank):
        if rank == 2:
            job.wait_for("waiting0")
            job.wait_for("waiting1")
            return dist.group.WORLD.abort()
        job.signal(f"waiting{rank}")
        with pytest.raises(hocket.AbortedError, match="rank 2"):
            dist.barrier()

    job.run(body, backend=backend)


def test_a_new_group_after_an_abort_from_another_thread(job):
    def body(rank):
        if rank == 0:
            work = dist.irecv(torch.ones(1), 1)
            aborter = threading.Timer(0.1, dist.group.WORLD.abort)
            aborter.start()
            with pytest.raises(hocket.AbortedError):
                work.wait()
            aborter.join()
        dist.distributed_c10d._abort_process_group() if rank == 0 else job.wait_for("aborted")
        job.signal("aborted")
        if rank:
            dist.destroy_process_group()
        job.join(rank, 2)
        tensor = torch.ones(1)
        dist.all_reduce(tensor)
        assert tensor.item() == 2

    job.run(body, 2)


@pytest.mark.parametrize("where", ["init", "barrier", "all_reduce"])
def test_ctrl_c_ends_a_wait(job, where):
    def body(rank):
        if where != "init":
            job.join(rank, 2)
        if rank:
            job.wait_for("interrupted")
            if where != "init":
                with pytest.raises(hocket.AbortedError, match="rank 0"):
                    dist.barrier()
            return
        signal.signal(signal.SIGALRM, signal.default_int_handler)  # a Timer's thread would change the path
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            {
                "init": lambda: job.join(rank, 2),
                "barrier": dist.barrier,
                "all_reduce": lambda: dist.all_reduce(torch.ones(1)),
            }[where]()
        job.signal("interrupted")

    job.run(body, 2, None)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_threads_on_one_group_never_get_each_others_data(job):
    def gather(rank, count, outcomes):
        try:
            for _ in range(1000):
                output = torch.empty(3 * count)
                dist.all_gather_into_tensor(output, torch.full((count,), 10.0 * count + rank))
                if output[::count].tolist() != [10 * count + peer for peer in range(3)]:
                    return outcomes.append("wrong data")
            outcomes.append("fine")
        except hocket.MismatchError:
            outcomes.append("fine")

    def body(rank):
        outcomes = []
        threads = [threading.Thread(target=gather, args=(rank, count, outcomes)) for count in (2, 5)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        return outcomes

    assert job.run(body) == [["fine", "fine"]] * 3


def test_two_large_sends_that_wait_for_each_other(job):
    def body(rank):
        group = dist.new_group(timeout=timedelta(seconds=2))
        with pytest.raises(hocket.DeadlockError) as caught:
            dist.send(torch.ones(2 << 20), 1 - rank, group=group)
        assert all(word in str(caught.value) for word in ("rank 0", "rank 1", "send"))

    job.run(body, 2)


def test_empty_tensors_columns_bools_and_bf16(job):
    def body(rank):
        gathered = [torch.empty(4, 0) for _ in range(5)]
        dist.gather(torch.empty(4, 0), gathered if rank == 0 else None)
        dist.all_gather(gathered, torch.empty(4, 0))

        start = torch.arange(15.0).view(5, 3)
        for call, column in (
            (lambda view: dist.broadcast(view, 1), start[:, 1] + 100),
            (
                lambda view: dist.scatter(view, list(start.t()[[0, 1, 2, 0, 1]]) if rank == 0 else None),
                start[:, rank % 3],
            ),
            (lambda view: dist.reduce(view, 0), start[:, 1] * 5 + 1000 if rank == 0 else None),
        ):
            table = start + 100 * rank
            expected = table.clone()
            call(table[:, 1])
            if column is not None:
                expected[:, 1] = column
            assert torch.equal(table, expected)

        flags = torch.arange(7) > rank
        for op, edge in (("SUM", 0), ("MAX", 0), ("PRODUCT", 4), ("MIN", 4)):
            result = flags.clone()
            dist.all_reduce(result, getattr(dist.ReduceOp, op))
            assert result.view(torch.uint8).tolist() == [int(index > edge) for index in range(7)]
        gathered = [torch.empty_like(flags) for _ in range(5)]
        dist.all_gather(gathered, flags)
        dist.broadcast(flags, 3)
        assert torch.equal(flags, torch.arange(7) > 3) and torch.equal(gathered[3], flags)

        for holder in range(5):
            term = torch.tensor([256 if rank == holder else 1], dtype=torch.bfloat16)
            dist.all_reduce(term)
            assert term.item() == 260

    job.run(body, 5)
