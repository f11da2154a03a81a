"""Bad arguments, and failures with the ranks to blame."""

import builtins
import math
import os
import pickle
import re
import signal
import threading

import hocket
import numpy as np
import pytest
from jobs import FORK, ranks, run_group


def floats(count):
    return np.zeros(count, np.float32)


def bad_collectives(comm):
    """Each is refused on both ranks of two."""
    four, frozen = floats(4), np.frombuffer(bytes(16), np.float32)
    overlapping = np.lib.stride_tricks.as_strided(floats(4), (2, 2), (4, 4))
    return {
        "data is of type list": lambda: comm.allreduce([1, 2]),
        "data is None": lambda: comm.iallreduce(None),
        "out is of type Op": lambda: comm.allreduce(four, hocket.Op.MAX),
        "data is read-only": lambda: comm.allreduce(frozen),
        "out is read-only": lambda: comm.iallgather(floats(2), frozen),
        "share memory": lambda: comm.allreduce(overlapping),
        "data is f32, but out is f64": lambda: comm.scan(four, np.zeros(4)),
        "data has 4 elements, but out has 3": lambda: comm.allreduce(four, floats(3)),
        "out has 7 elements": lambda: comm.allgather(four, floats(7)),
        "data has 4 elements, but needs out's 3": lambda: comm.reduce_scatter(four, floats(3)),
        "cannot share equally": lambda: comm.alltoall(floats(3)),
        "out_counts has 3 entries": lambda: comm.allgatherv(four, floats(8), [4, 4, 0]),
        "out_counts[1] is -4": lambda: comm.allgatherv(four, floats(8), [4, -4]),
        "out_counts[0] is 4.0": lambda: comm.allgatherv(four, floats(8), [4.0, 4]),
        "out_counts is None": lambda: comm.allgatherv(four, floats(8), None),
        "rank 1 ends at 9": lambda: comm.allgatherv(four, floats(8), [4, 4], [0, 5]),
        "data has 4 elements, but the piece": lambda: comm.alltoallv(
            four, floats(4), [2**63 - 1] * 2, [2, 2]
        ),
        "counts gives this rank 2": lambda: comm.reduce_scatterv(four, floats(1), [2, 2]),
        "overlap": lambda: comm.allreduce(four[:3], four[1:]),
        "root is 2": lambda: comm.gather(four, root=2),
        "root is 4294967296": lambda: comm.broadcast(four, 2**32),
        "op is 'total'; it accepts sum, prod": lambda: comm.allreduce(four, op="total"),
        "makes no sense": lambda: comm.allreduce(four, op="bxor"),
        "dtype is 99": lambda: comm.allreduce(four, dtype=99),
        "no whole number of f32": lambda: comm.allreduce(bytearray(5), dtype="f32"),
        "is strided": lambda: comm.allreduce(four[::2], dtype="u8"),
        "format '>f'": lambda: comm.allreduce(four.astype(">f4")),
        "Python objects": lambda: comm.allreduce(four.astype(object), dtype="u8"),
        "datetime64": lambda: comm.broadcast(np.zeros(2, "datetime64[s]")),
        "timeout is 0": lambda: comm.barrier(timeout=0),
        "timeout is nan": lambda: comm.barrier(timeout=math.nan),
        "timeout is of type str": lambda: comm.barrier(timeout="5s"),
        "null character": lambda: comm.barrier(label="a\0b"),
        "longer than 63": lambda: comm.barrier(label="x" * 64),
        "color is of type str": lambda: comm.split("red"),
        "size in bytes is -1": lambda: comm.alloc_bytes(-1),
        "shape (-1, -1)": lambda: comm.alloc((-1, -1)),
        "3 objects for 2 ranks": lambda: comm.alltoall_object([1, 2, 3]),
    }


@ranks(2)
def test_ranks_that_are_all_refused_carry_on(comm):
    for words, call in bad_collectives(comm).items():
        with pytest.raises(hocket.ArgumentError, match=re.escape(words)):
            call()
    assert comm.allgather_object(comm.rank) == [0, 1]


@ranks(2)
def test_a_rank_that_alone_is_refused_never_pairs_with_a_later_call(comm):
    def cases(part):
        return bad_collectives(part) | {
            "unexpected keyword argument 'tag'": lambda: part.barrier(tag=1),
            "at most 3 positional": lambda: part.allreduce(1, 2, 3, 4),
            "missing its argument 'out'": lambda: part.allgather(floats(1)),
            "multiple values": lambda: part.allreduce(floats(1), data=floats(1)),
            "cannot pickle": lambda: part.allgather_object(threading.Lock()),
            "my own reason": lambda: (part.refuse("my own reason"), int("my own reason")),
        }

    for words in cases(comm):
        with comm.split(0) as part:
            if comm.rank == 1:
                with pytest.raises((TypeError, ValueError)):
                    cases(part)[words]()
            with pytest.raises(hocket.MismatchError, match=re.escape(words)) as caught:
                part.barrier()
            assert caught.value.ranks == (1,)


@ranks(1)
def test_a_refused_transfer_starts_nothing(comm):
    good = floats(1)
    for words, call in {
        "peer is None": lambda: comm.send(good, None),
        "peer is -1": lambda: comm.recv(good, -1),
        "out is read-only": lambda: comm.irecv(b"x", 0),
        r"recvs\[1\] is read-only": lambda: comm.batch([(good, 0)], [(good, 0), (b"x", 0)]),
        r"sends\[1\] must be a tuple": lambda: comm.ibatch([(good, 0), good]),
        "sends is of type int": lambda: comm.batch(5),
        "at most 1048576": lambda: comm.batch([(good, 0)] * 1048577),
    }.items():
        with pytest.raises(hocket.ArgumentError, match=words):
            call()
    assert not comm.irecv(good).wait(0.05)


@ranks(3)
def test_a_mismatch_is_given_as_data_and_lasts(comm):
    pids = comm.allgather_object(os.getpid())
    with pytest.raises(hocket.MismatchError, match="rank 1 .*count 99999") as caught:
        comm.allreduce(floats(99_999 if comm.rank == 1 else 100_000))
    error = caught.value
    assert (error.status, error.rank, error.ranks) == ("MISMATCH", 1, (1,))
    assert (error.pid, error.call_number) == (pids[1], 3)
    assert error.host and "allreduce" in error.call
    for later in comm.check, comm.ibarrier:
        with pytest.raises(hocket.MismatchError, match=re.escape(str(error))):
            later()


@ranks(3, exit_codes={2: -signal.SIGKILL})
def test_a_killed_rank_is_named(comm):
    if comm.rank == 2:
        comm.recv(floats(1), 0)
        comm.recv(floats(1), 1)
        os.kill(os.getpid(), signal.SIGKILL)
    request = comm.iallreduce(floats(4))
    comm.send(floats(1), 2)
    with pytest.raises(hocket.PeerLostError, match="rank 2"):
        request.wait()
    assert request.done() and request.exception().ranks == (2,)


@ranks(3, exit_codes={1: -signal.SIGKILL})
def test_survivors_shrink_and_carry_on(comm):
    assert comm.former_ranks == []
    shared = comm.alloc(1)
    shared[0] = comm.rank + 1
    comm.barrier()
    if comm.rank == 1:
        comm.batch(recvs=[(floats(1), 0), (floats(1), 2)])
        os.kill(os.getpid(), signal.SIGKILL)
    comm.send(floats(1), 1)
    with pytest.raises(hocket.PeerLostError):
        comm.barrier()
    with comm.shrink() as survivors:
        comm.close()
        assert (survivors.former_ranks, survivors.calls_completed) == ([0, 2], 2)
        survivors.allreduce(shared)
        assert shared == 4


def test_a_late_rank_is_named():
    over = FORK.Event()

    def body(comm):
        if comm.rank == 0:
            with pytest.raises(builtins.TimeoutError) as caught:
                comm.barrier(timeout=0.2)
            assert type(caught.value) is hocket.TimeoutError and caught.value.rank == 1
            over.set()
        assert over.wait(60)

    run_group(2, body)


@ranks(2)
def test_abort(comm):
    if comm.rank:
        comm.recv(floats(1), 0)
        comm.abort()
    else:
        comm.send(floats(1), 1)
    with pytest.raises(hocket.AbortedError) as caught:
        comm.barrier()
    assert caught.value.rank == 1


@pytest.mark.parametrize("kind", [hocket.Error, *hocket.Error.__subclasses__()])
def test_errors_survive_pickling(kind):
    error = pickle.loads(pickle.dumps(kind("words", [2, 5], "node", 77, 3, "barrier()")))
    assert type(error) is kind is getattr(hocket, kind.__name__)
    assert (str(error), error.rank, error.ranks) == ("words", 2, (2, 5))
    assert (error.host, error.pid, error.call_number, error.call) == ("node", 77, 3, "barrier()")


def test_handles_cannot_be_forged_or_copied():
    for kind in hocket.Communicator, hocket.Request, hocket.Span:
        for make in kind, lambda kind=kind: object.__new__(kind):
            with pytest.raises(TypeError):
                make()
    with hocket.init() as comm, pytest.raises(TypeError, match="pickle"):
        pickle.dumps(comm)
