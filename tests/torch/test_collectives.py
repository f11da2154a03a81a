"""Every call of torch.distributed, against results that each rank works out alone."""

import functools
import itertools
import random

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.distributed.distributed_c10d import _coalescing_manager
from torch_job import both_shapes, needs_backend_class

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # the former names of the tensor forms
SIZE = 3
RANKS = range(SIZE)
FILLER = 99


def values(rank, rows, piece=0, dtype=torch.float32):
    generator = torch.Generator().manual_seed(100 * rank + piece)
    return torch.randint(0, 5, (rows, 2), generator=generator).to(dtype)


class Trial:
    """Lays tensors out at random, differently on each rank, and checks that the memory around is intact."""

    def __init__(self, rank, seed, asynchronous):
        self.random, self.asynchronous = random.Random(seed * SIZE + rank), asynchronous
        self.guards, self.inputs = [], []

    def place(self, tensor):
        rows, columns = tensor.shape
        kind = self.random.choice(["packed", "packed", "gaps", "transposed"])
        whole = torch.full((rows + 2, columns * 2), FILLER).to(tensor.dtype)
        inner = whole.view(-1)[1 : 1 + tensor.numel()]
        view = {
            "packed": inner.view(rows, columns),
            "gaps": whole[1:-1, ::2],
            "transposed": inner.view(columns, rows).t(),
        }[kind]
        self.guards.append((whole, view))
        return view.copy_(tensor)

    def input(self, tensor):
        self.inputs.append((self.place(tensor), tensor))
        return self.inputs[-1][0]

    def blank(self, rows, dtype):
        return self.place(torch.full((rows, 2), 77).to(dtype))

    def call(self, function, *arguments, **keywords):
        work = function(*arguments, **keywords, async_op=self.asynchronous)
        assert (work is not None) == self.asynchronous
        if work is not None:
            (work.get_future() if self.random.random() < 0.5 else work).wait()

    def check(self):
        for placed, original in self.inputs:
            assert torch.equal(placed, original)
        for whole, view in self.guards:
            view.fill_(FILLER)
            assert torch.equal(whole, torch.full_like(whole, FILLER))


def all_reduce(trial, rank, rows, dtype):
    tensor = trial.place(values(rank, rows, dtype=dtype))
    trial.call(dist.all_reduce, tensor)
    return [tensor], [sum(values(peer, rows, dtype=dtype) for peer in RANKS)]


def reduce(trial, rank, rows, dtype):
    own = values(rank, rows, dtype=dtype)
    tensor = trial.place(own)
    trial.call(dist.reduce, tensor, dst=1)
    return [tensor], [sum(values(peer, rows, dtype=dtype) for peer in RANKS) if rank == 1 else own]


def broadcast(trial, rank, rows, dtype):
    tensor = trial.place(values(rank, rows, dtype=dtype))
    trial.call(dist.broadcast, tensor, src=2)
    return [tensor], [values(2, rows, dtype=dtype)]


def all_gather(trial, rank, rows, dtype):
    outputs = [trial.blank(rows * peer, dtype) for peer in RANKS]
    trial.call(dist.all_gather, outputs, trial.input(values(rank, rows * rank, dtype=dtype)))
    return outputs, [values(peer, rows * peer, dtype=dtype) for peer in RANKS]


def all_gather_into_tensor(trial, rank, rows, dtype):
    output = trial.blank(rows * SIZE, dtype)
    trial.call(dist.all_gather_into_tensor, output, trial.input(values(rank, rows, dtype=dtype)))
    return [output], [torch.cat([values(peer, rows, dtype=dtype) for peer in RANKS])]


def gather(trial, rank, rows, dtype):
    outputs = [trial.blank(rows, dtype) for _ in RANKS] if rank == 1 else None
    trial.call(dist.gather, trial.input(values(rank, rows, dtype=dtype)), outputs, dst=1)
    return (outputs, [values(peer, rows, dtype=dtype) for peer in RANKS]) if outputs else ([], [])


def scatter(trial, rank, rows, dtype):
    inputs = [trial.input(values(2, rows, peer, dtype)) for peer in RANKS] if rank == 2 else None
    output = trial.blank(rows, dtype)
    trial.call(dist.scatter, output, inputs, src=2)
    return [output], [values(2, rows, rank, dtype)]


def reduce_scatter(trial, rank, rows, dtype):
    output = trial.blank(rows * rank, dtype)
    trial.call(dist.reduce_scatter, output, [trial.input(values(rank, rows * to, to, dtype)) for to in RANKS])
    return [output], [sum(values(peer, rows * rank, rank, dtype) for peer in RANKS)]


def reduce_scatter_tensor(trial, rank, rows, dtype):
    output = trial.blank(rows, dtype)
    whole = trial.input(torch.cat([values(rank, rows, to, dtype) for to in RANKS]))
    trial.call(dist.reduce_scatter_tensor, output, whole)
    return [output], [sum(values(peer, rows, rank, dtype) for peer in RANKS)]


def all_to_all(trial, rank, rows, dtype):
    outputs = [trial.blank(rows * peer + rank, dtype) for peer in RANKS]
    inputs = [trial.input(values(rank, rows * rank + to, to, dtype)) for to in RANKS]
    trial.call(dist.all_to_all, outputs, inputs)
    return outputs, [values(peer, rows * peer + rank, rank, dtype) for peer in RANKS]


def all_to_all_single(trial, rank, rows, dtype):
    output = trial.blank(rows * SIZE, dtype)
    whole = trial.input(torch.cat([values(rank, rows, to, dtype) for to in RANKS]))
    trial.call(dist.all_to_all_single, output, whole)
    return [output], [torch.cat([values(peer, rows, rank, dtype) for peer in RANKS])]


def uneven_all_to_all_single(trial, rank, rows, dtype):
    sent, received = [rows * rank + to for to in RANKS], [rows * peer + rank for peer in RANKS]
    output = trial.blank(sum(received), dtype)
    whole = trial.input(torch.cat([values(rank, sent[to], to, dtype) for to in RANKS]))
    trial.call(dist.all_to_all_single, output, whole, received, sent)
    return [output], [torch.cat([values(peer, received[peer], rank, dtype) for peer in RANKS])]


def batch_isend_irecv(trial, rank, rows, dtype):
    after, before, output = (rank + 1) % SIZE, (rank - 1) % SIZE, trial.blank(rows, dtype)
    sent = trial.input(values(rank, rows, dtype=dtype))
    works = dist.batch_isend_irecv(
        [dist.P2POp(dist.isend, sent, after), dist.P2POp(dist.irecv, output, before)]
    )
    assert [work.wait() for work in works] == [True, True]
    return [output], [values(before, rows, dtype=dtype)]


@both_shapes
@pytest.mark.parametrize(
    "form",
    [
        *(all_reduce, reduce, broadcast, all_gather, all_gather_into_tensor, gather, scatter, reduce_scatter),
        *(reduce_scatter_tensor, all_to_all, all_to_all_single, uneven_all_to_all_single, batch_isend_irecv),
    ],
)
def test_any_layout_size_and_type(job, backend, form):
    dtypes = [torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.float64]

    def body(rank):
        cases = itertools.product([0, 1, 5, 5, 20_000], dtypes, [False, True])
        for seed, (rows, dtype, asynchronous) in enumerate(cases):
            trial = Trial(rank, seed, asynchronous)
            torch.testing.assert_close(*form(trial, rank, rows, dtype), rtol=0, atol=0)
            trial.check()

    job.run(body, backend=backend)


def test_every_reduction(job):
    folds = {
        ReduceOp.SUM: torch.add,
        ReduceOp.PRODUCT: torch.mul,
        ReduceOp.MIN: torch.minimum,
        ReduceOp.MAX: torch.maximum,
        ReduceOp.BAND: torch.bitwise_and,
        ReduceOp.BOR: torch.bitwise_or,
        ReduceOp.BXOR: torch.bitwise_xor,
    }

    def body(rank):
        for (op, fold), dtype in itertools.product(folds.items(), [torch.int8, torch.int32, torch.bool]):
            inputs = [values(peer, 6, dtype=dtype) for peer in RANKS]
            tensor, piece = inputs[rank].clone(), torch.empty(2, 2, dtype=dtype)
            dist.reduce_scatter_tensor(piece, tensor, op)
            dist.all_reduce(tensor, op)
            assert torch.equal(tensor, functools.reduce(fold, inputs))
            assert torch.equal(piece, tensor.chunk(SIZE)[rank])
        tensor = torch.tensor([3.0 * rank])
        dist.all_reduce(tensor, ReduceOp.AVG)
        assert tensor.item() == 3
        for factor in (0.5, torch.tensor([0.5])):
            tensor, piece = torch.full((SIZE,), 2.0 * rank), torch.empty(1)
            dist.reduce_scatter_tensor(piece, tensor, dist._make_nccl_premul_sum(factor))
            dist.all_reduce(tensor, dist._make_nccl_premul_sum(factor))
            assert (piece.item(), tensor.tolist()) == (3, [3] * SIZE)

    job.run(body)


def test_unusual_tensors(job):
    def body(rank):
        number = torch.tensor([1 + 2j]) * (rank + 1)
        negated = number.clone().conj().imag  # its memory holds the opposite sign
        dist.all_reduce(negated)
        assert negated.item() == -12
        piece = torch.empty(1, dtype=number.dtype)
        dist.reduce_scatter_tensor(piece, number.repeat(SIZE).conj())
        assert piece.item() == 6 - 12j

        parameter = torch.nn.Parameter(torch.full((2, 3), float(rank)).t())
        scalar = torch.tensor(rank)
        with torch.inference_mode():
            inferred = torch.full((2, 3), rank).t()
        for tensor in (parameter, scalar, inferred):
            dist.all_reduce(tensor, async_op=True).get_future().wait()
            assert (tensor == 3).all()

        foreign = torch.tensor([rank + 1.0]).to(torch.float8_e4m3fnuz)  # a type that hocket lacks
        gathered = torch.empty(SIZE, dtype=foreign.dtype)
        dist.all_gather_into_tensor(gathered, foreign)
        assert gathered.float().tolist() == [1, 2, 3]

        gathered = torch.empty(SIZE, 4)
        dist.all_gather_into_tensor(gathered, torch.tensor([float(rank)]).expand(1, 4))
        assert gathered.tolist() == [[peer] * 4 for peer in RANKS]

    job.run(body)


def test_inputs_may_overlap_outputs(job):
    def body(rank):
        for start in (2 * rank, 1):  # in place, and anywhere
            whole = torch.full((6,), float(rank))
            dist.all_gather_into_tensor(whole, whole[start : start + 2])
            assert whole.tolist() == [0, 0, 1, 1, 2, 2]
            whole = torch.full((6,), float(rank))
            dist.all_gather(list(whole.chunk(SIZE)), whole[start : start + 2])
            assert whole.tolist() == [0, 0, 1, 1, 2, 2]
            whole = torch.arange(6.0)
            dist.reduce_scatter_tensor(whole[start : start + 2], whole)
            assert whole[start : start + 2].tolist() == [6 * rank, 6 * rank + 3]
        whole = torch.arange(3.0) + 10 * rank
        dist.all_to_all_single(whole, whole)
        assert whole.tolist() == [rank, 10 + rank, 20 + rank]
        pieces = list(whole.chunk(SIZE))
        dist.all_to_all(pieces[::-1], pieces)
        assert whole.tolist() == [10 * rank + 2, 10 * rank + 1, 10 * rank]
        repeated = [torch.zeros(1)] * SIZE
        dist.all_gather(repeated, torch.tensor([5.0]))
        assert repeated[0].item() == 5

    job.run(body)


@both_shapes
def test_coalesced_calls(job, backend):
    def body(rank):
        tensors = [torch.full((count,), float(rank)) for count in (1, 0, 4)]
        dist.all_reduce_coalesced(tensors, async_op=True).wait()
        assert [tensor.tolist() for tensor in tensors] == [[3], [], [3] * 4]

        rows = [[torch.empty(1), torch.empty(2)] for _ in RANKS]
        dist.all_gather_coalesced(rows, [torch.full((1,), float(rank)), torch.full((2,), -float(rank))])
        assert [torch.cat(row).tolist() for row in rows] == [[peer, -peer, -peer] for peer in RANKS]

        for device, asynchronous in itertools.product([None, torch.device("cpu")], [False, True]):
            wholes, pieces = [torch.empty(SIZE * n) for n in (1, 2)], [torch.empty(n) for n in (1, 2)]
            with _coalescing_manager(device=device, async_ops=asynchronous) as manager:
                for whole, piece in zip(wholes, pieces, strict=True):
                    dist.all_gather_into_tensor(whole, piece.fill_(rank))
            manager.wait()
            assert wholes[1].tolist() == [0, 0, 1, 1, 2, 2]
            with _coalescing_manager(device=device, async_ops=asynchronous) as manager:
                for whole, piece in zip(wholes, pieces, strict=True):
                    dist.reduce_scatter_tensor(piece, whole)
            manager.wait()
            assert torch.cat(pieces).tolist() == [3 * rank] * 3

    job.run(body, backend=backend)


@both_shapes
def test_sparse_all_reduce(job, backend):
    def sparse(rank):  # rank 0 has no entry, and the others repeat one
        indices = torch.tensor([[1, 1, rank], [2, 2, 0]])[:, : 3 * bool(rank)]
        return torch.sparse_coo_tensor(indices, values(rank, 3)[: indices.shape[1]], (4, 3, 2))

    def body(rank):
        expected = sum(sparse(peer).to_dense() for peer in RANKS)
        tensor = sparse(rank)
        dist.all_reduce(tensor)
        assert torch.equal(tensor.to_dense(), expected)
        [result] = dist.all_reduce(sparse(rank), ReduceOp.AVG, async_op=True).get_future().wait()
        assert torch.equal(result.to_dense(), expected / SIZE)

    job.run(body, backend=backend)


@both_shapes
def test_receive_from_any_source_and_tags(job, backend):
    def body(rank):
        pair = dist.new_group([1, 2])
        tensor = torch.tensor([rank])
        if rank:
            dist.send(tensor, 0, tag=7)
            dist.send(-tensor, 0, tag=8)
        else:
            heard = {(dist.recv(tensor, tag=tag), tensor.item()) for tag in (8, 8, 7, 7)}
            assert heard == {(1, 1), (2, 2), (1, -1), (2, -2)}
        if rank == 1:
            assert dist.recv(tensor, group=pair) == 2  # a global rank
        elif rank == 2:
            dist.send(tensor, 1, group=pair)

    job.run(body, backend=backend)


@both_shapes
def test_objects(job, backend):
    def body(rank):
        own, everyone = {"rank": "x" * rank}, [{"rank": "x" * peer} for peer in RANKS]
        got = [None] * SIZE
        dist.all_gather_object(got, own)
        assert got == everyone
        got = [None] * SIZE if rank == 1 else None
        dist.gather_object(own, got, dst=1)
        assert got == (everyone if rank == 1 else None)
        got = [own, rank]
        dist.broadcast_object_list(got, src=2)
        assert got == [everyone[2], 2]
        got = [None]
        dist.scatter_object_list(got, everyone if rank == 0 else None)
        assert got == [own]
        if rank == 2:
            dist.send_object_list([own], dst=0)
        elif rank == 0:
            assert (dist.recv_object_list(got, src=2), got) == (2, [everyone[2]])

    job.run(body, backend=backend)


def test_short_forms_on_the_group(job):
    def body(rank):
        group, tensor = dist.group.WORLD, torch.tensor([float(rank)])
        for start, expected in (
            (lambda: group.allreduce(tensor, ReduceOp.MAX), 2),
            (lambda: group.allreduce([tensor]), 6),
            (lambda: group.broadcast(tensor.add_(rank), root=1), 7),
            (group.barrier, 7),
        ):
            work = start()
            while not work.is_completed():
                pass
            assert tensor.item() == expected

    job.run(body)


@needs_backend_class
def test_gather_single(job):
    def body(rank):
        output = torch.empty(SIZE) if rank == 1 else None
        dist.gather_single(torch.tensor([float(rank)]), output, dst=1)
        return output is not None and output.tolist()

    assert job.run(body) == [False, [0, 1, 2], False]
