"""Tensors and groups that go away under a call."""

import hocket
import pytest
import torch
import torch.distributed as dist
from torch_job import both_shapes

LARGE = 10 << 20  # elements: malloc unmaps such a block when it is freed


@both_shapes
@pytest.mark.parametrize("call", ["all_reduce", "all_to_all_single", "all_to_all"])
def test_a_call_holds_the_memory_of_a_tensor_whose_data_is_swapped(job, backend, call):
    def body(rank):
        data = torch.full((LARGE,), rank + 1.0)
        out = data if call == "all_reduce" else torch.empty(LARGE)
        pieces = list(out.chunk(2)), list(data.chunk(2))
        if rank:
            job.wait_for("swapped")
        if call == "all_reduce":
            work = dist.all_reduce(data, async_op=True)
        elif call == "all_to_all_single":
            work = dist.all_to_all_single(out, data, async_op=True)
        else:
            work = dist.all_to_all(*pieces, async_op=True)
        if rank == 0:
            for tensor in (data, out, *pieces[0], *pieces[1]):
                tensor.data = torch.zeros(1)
            job.signal("swapped")
        work.wait()
        return out[0].item(), out[-1].item()

    assert job.run(body, 2, backend)[1] == ((3, 3) if call == "all_reduce" else (1, 2))


@both_shapes
def test_a_view_of_a_freed_storage_is_refused(job, backend):
    def body(rank):
        freed, sound = torch.ones(8000)[4000:], torch.ones(4000)
        freed.untyped_storage().resize_(0)
        for call in (
            lambda: dist.all_reduce(freed),
            lambda: dist.all_to_all_single(sound, freed),
            lambda: dist.all_to_all_single(freed, sound),
            lambda: dist.all_gather([freed, sound], torch.ones(4000)),
        ):
            with pytest.raises(hocket.ArgumentError, match="freed"):
                call()
        dist.all_reduce(sound)
        return sound[0].item()

    assert job.run(body, 2, backend) == [2, 2]


@pytest.mark.parametrize("fault", ["freed", "too large to stage"])
def test_a_call_that_fails_to_start_on_one_rank_never_pairs_with_the_next(job, fault):
    def body(rank):
        if rank == 0:
            bad = torch.ones(4) if fault == "freed" else torch.ones(1).expand(1 << 58)
            if fault == "freed":
                bad.untyped_storage().resize_(0)
            with pytest.raises(RuntimeError, match=r"freed|allocate"):
                dist.broadcast(bad, 0)
        with pytest.raises(hocket.MismatchError, match=r"freed|allocate"):
            dist.broadcast(torch.ones(4), 0)
            dist.barrier()  # a root need not wait for its peers
        job.signal(f"done{rank}")
        job.wait_for(f"done{1 - rank}")

    job.run(body, 2)


@both_shapes
def test_destroying_a_group_lets_its_collectives_finish(job, backend):
    def body(rank):
        tensors = torch.ones(1 << 20), torch.ones(4, 2).t(), torch.ones(3)
        if rank:
            job.wait_for("destroying")
        dist.all_reduce(tensors[0], async_op=True)
        dist.all_reduce(tensors[1], async_op=True)
        work = dist.all_reduce(tensors[2], async_op=True)
        dist.irecv(torch.ones(1), 1 - rank)  # never sent, and not waited for
        job.signal("destroying")
        dist.destroy_process_group()
        return [tensor.unique().tolist() for tensor in tensors], work.wait()

    assert job.run(body, 2, backend) == [([[2], [2], [2]], True)] * 2


def test_a_failing_program_destroys_its_group_at_once(job):
    def body(rank):
        if rank:
            return job.wait_for("destroyed")
        work = dist.all_reduce(torch.ones(1), async_op=True)
        try:
            raise KeyError
        except KeyError:
            dist.destroy_process_group()
        job.signal("destroyed")
        with pytest.raises(hocket.AbortedError):
            work.wait()

    job.run(body, 2)
