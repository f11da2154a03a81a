"""PyTorch's ways to train in parallel give the losses that one process gives."""

import copy
import os
import time

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel
from torch_job import RELEASE, both_shapes, die

STEPS = 4


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 8), nn.Tanh(), nn.Linear(8, 8))


def batch(step):
    return torch.randn(2, 8, 8, generator=torch.Generator().manual_seed(step))


def train(model, part=0, parts=1, steps=range(STEPS)):
    """Gives the loss of each step on one part of its batch."""
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.3), []
    for step in steps:
        inputs, targets = batch(step).chunk(parts, dim=1)[part]
        optimizer.zero_grad()
        loss = mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def check_mean(job, losses_by_rank):
    [expected] = job.run(lambda rank: train(network()), 1, None)
    torch.testing.assert_close(torch.tensor(losses_by_rank).mean(0), torch.tensor(expected))


@both_shapes
@pytest.mark.parametrize("options", [{}, {"gradient_as_bucket_view": True, "find_unused_parameters": True}])
def test_ddp(job, backend, options):
    def body(rank):
        model = network()
        model[0].weight.data += rank  # DDP starts from rank 0's
        return train(DistributedDataParallel(model, bucket_cap_mb=1e-4, **options), rank, 2)

    check_mean(job, job.run(body, 2, backend))


def compress(model):
    model.register_comm_hook(None, default_hooks.fp16_compress_hook)


def power_sgd(model):
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2, min_compression_rate=0.1)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)


@pytest.mark.parametrize("add_hook", [compress, power_sgd])
def test_ddp_hooks_match_gloo(job, add_hook):
    def body(rank):
        torch.cuda.synchronize = lambda device: None  # PowerSGD calls it with no GPU too
        model = DistributedDataParallel(network())
        add_hook(model)
        return train(model, rank, 2)

    torch.testing.assert_close(job.run(body, 2), job.run(body, 2, "gloo"), rtol=1e-5, atol=1e-5)


def test_ddp_with_sparse_gradients_and_uneven_inputs_matches_gloo(job):
    def body(rank):
        torch.manual_seed(0)
        model = DistributedDataParallel(nn.Sequential(nn.Embedding(9, 4, sparse=True), nn.Linear(4, 1)))
        dense = DistributedDataParallel(network())
        model(torch.tensor([rank, 5, 5])).sum().backward()
        with dense.join():
            train(dense, rank, 2, range(2 + rank))
        return model.module[0].weight.grad.to_dense().tolist(), dense.module[0].weight.tolist()

    torch.testing.assert_close(job.run(body, 2), job.run(body, 2, "gloo"), rtol=1e-5, atol=1e-6)


def wide_ddp():
    layers = nn.Sequential(*(nn.Linear(512, 512, bias=False) for _ in range(4)))
    model = DistributedDataParallel(layers, bucket_cap_mb=1, gradient_as_bucket_view=True)
    for _ in range(2):  # DDP settles its buckets in the second step
        model(torch.ones(1, 512)).sum().backward()
    model.zero_grad()
    return model


def test_ddp_reduces_while_the_backward_pass_runs(job):
    """At the end of its pass each rank stays in Python, with no call, until the last layer has the mean."""

    def body(rank):
        model = wide_ddp()
        inputs = [torch.full((1, 512), peer + 1.0) for peer in range(2)]
        alone = copy.deepcopy(model.module)
        (alone(torch.cat(inputs)).sum() / 2).backward()
        seen = []

        def linger(_):
            deadline = time.monotonic() + 60
            while not seen and time.monotonic() < deadline:
                if torch.allclose(model.module[-1].weight.grad, alone[-1].weight.grad, atol=1e-5):
                    seen.append(True)

        model.module[0].weight.register_hook(linger)
        model(inputs[rank]).sum().backward()
        return seen

    assert job.run(body, 2) == [[True], [True]]


@both_shapes
def test_a_rank_killed_in_the_backward_pass_is_named(job, backend):
    def body(rank):
        model = wide_ddp()
        if rank == 2:
            model.module[1].weight.register_hook(lambda _: die())
        with pytest.raises(RuntimeError, match=r"rank 2 \(host"):
            model(torch.ones(1, 512)).sum().backward()

    job.run(body, backend=backend, killed=[2])


def sharded(mesh):
    model = network()
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    return model


@both_shapes
def test_fsdp2(job, backend):
    check_mean(job, job.run(lambda rank: train(sharded(init_device_mesh("cpu", (2,))), rank, 2), 2, backend))


@pytest.mark.skipif(RELEASE < (2, 8), reason="PyTorch cannot do this on CPUs")
def test_fsdp2_with_replicas(job):
    def body(rank):
        return train(sharded(init_device_mesh("cpu", (2, 2), mesh_dim_names=("copy", "shard"))), rank, 4)

    check_mean(job, job.run(body, 4))


@both_shapes
def test_tensor_parallelism(job, backend):
    def body(rank):
        plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
        return train(parallelize_module(network(), init_device_mesh("cpu", (2,)), plan))

    check_mean(job, job.run(body, 2, backend))


@both_shapes
def test_pipeline(job, backend):
    def body(rank):
        half = network()[2:] if rank else network()[:2]
        schedule = Schedule1F1B(PipelineStage(half, rank, 2, torch.device("cpu")), 4, loss_fn=mse_loss)
        optimizer, means = torch.optim.SGD(half.parameters(), lr=0.3), []
        for step in range(STEPS):
            (inputs, targets), losses = batch(step), []
            optimizer.zero_grad()
            schedule.step(target=targets, losses=losses) if rank else schedule.step(inputs)
            optimizer.step()
            means.append(sum(loss.item() for loss in losses) / 4)
        return means

    check_mean(job, job.run(body, 2, backend)[1:])


@pytest.mark.parametrize("in_background", [False, True])
def test_a_checkpoint_resumes_on_more_ranks(job, in_background):
    def before(rank):
        model = sharded(init_device_mesh("cpu", (2,)))
        losses = train(model, rank, 2, range(2))
        if in_background:
            group = dist.new_group()
            saving = checkpoint.async_save(
                model.state_dict(), checkpoint_id=job.folder / "a", process_group=group
            )
            train(model, rank, 2)
            saving.result()
        else:
            checkpoint.save(model.state_dict(), checkpoint_id=job.folder / "a")
        return losses

    def after(rank):
        model = sharded(init_device_mesh("cpu", (4,)))
        checkpoint.load(model.state_dict(), checkpoint_id=job.folder / "a")
        return train(model, rank, 4, range(2, STEPS))

    halves = [torch.tensor(losses).mean(0) for losses in (job.run(before, 2), job.run(after, 4))]
    check_mean(job, [torch.cat(halves).tolist()])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("compiler", ["aot_eager"] + ["inductor"] * bool(os.environ.get("TEST_INDUCTOR")))
def test_functional_collectives_under_compile(job, compiler, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(job.folder / "inductor"))
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")

    def step(tensor, group):
        summed = functional.all_reduce(tensor * 2, "sum", group)
        gathered = functional.all_gather_tensor(summed + tensor, 0, group)
        swapped = functional.all_to_all_single(gathered, None, None, group)
        piece = functional.reduce_scatter_tensor(swapped, "sum", 0, group) + 1
        dist.all_reduce(piece, group=group)
        return piece

    def body(rank):
        compiled = torch.compile(step, backend=compiler, fullgraph=True)
        return compiled(torch.tensor([1.0, 2.0]) + rank, dist.group.WORLD).tolist()

    # The gathered pieces are [7, 12] and [8, 13], and every rank's piece ends as their sum.
    assert job.run(body, 2) == [[32, 52]] * 2
