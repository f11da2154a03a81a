"""hocket as the transport of Ray's compiled graphs."""

import contextlib

import hocket
import pytest
import ray
import torch
from hocket.ray import Communicator, _communicator
from ray.dag import InputNode, MultiOutputNode
from ray.experimental import collective as nodes
from ray.experimental.util.types import ReduceOp
from ray_support import Worker, actor_id, each, get, on


@contextlib.contextmanager
def compiled(output, **options):
    graph = output.experimental_compile(**options)
    try:
        yield lambda value: get(graph.execute(value))
    finally:
        graph.teardown()


def open_groups(_):
    return sum(not group.communicator.closed for group in _communicator._groups.values())


class Negating(Communicator):
    """Puts other values into hocket than Ray gave, so a result shows which way they travelled."""

    def send(self, value, peer_rank):
        super().send(-value, peer_rank)


def produce(length):
    grid = torch.arange(2.0 * length).reshape(2, length)
    return {"strided": grid.T, "narrow": grid[0, :2].bfloat16(), "note": "text"}


def summarise(parts):
    return parts["strided"].sum(0).tolist(), parts["narrow"].tolist(), parts["note"]


@pytest.mark.parametrize("how", ["negating", "static", "default"])
def test_values_on_an_edge_travel_through_hocket(actors, how):
    transport = (Negating if how == "negating" else Communicator)(actors[::-1])
    options = {"_default_communicator": transport} if how == "default" else {}
    with InputNode() as length:
        edge = actors[0].run.bind(produce, length)
        edge = edge.with_tensor_transport(
            "accelerator" if options else transport, _static_shape=how == "static"
        )
        output = MultiOutputNode([reader.run.bind(summarise, edge) for reader in actors[1:]])
    sign = -1 if how == "negating" else 1
    with compiled(output, **options) as execute:
        for n in (3, 3, 3) if how == "static" else (3, 2, 2048):
            want = summarise(produce(n))
            assert execute(n) == [([sign * x for x in want[0]], [0, sign], "text")] * 2
    assert each(actors, open_groups) == [0] * 3


def scaled(rank, factor):
    return torch.arange(6.0).reshape(3, 2) * (rank + 1) * factor


def test_collective_nodes(actors):
    transport = Communicator(actors)
    with InputNode() as factor:

        def inputs():
            return [actor.run.bind(scaled, rank, factor) for rank, actor in enumerate(actors)]

        outputs = [
            nodes.allreduce.bind(inputs(), transport=transport),
            nodes.allreduce.bind(inputs(), ReduceOp.MIN, transport),
            nodes.allreduce.bind(inputs(), ReduceOp.AVG, transport),
            nodes.allgather.bind(inputs(), transport),
            nodes.reducescatter.bind(inputs(), ReduceOp.MAX, transport),
        ]
        lists = [
            actor.run.bind(torch.Tensor.tolist, node)
            for group in outputs
            for actor, node in zip(actors, group, strict=True)
        ]
    with compiled(MultiOutputNode(lists)) as execute:
        for factor in (1, 10):
            one = scaled(0, factor)
            whole = [6 * one, one, 2 * one, torch.cat([one, 2 * one, 3 * one])]
            want = [tensor for tensor in whole for _ in actors] + list((3 * one).split(1))
            assert execute(factor) == [tensor.tolist() for tensor in want]
    transport.destroy()
    assert each(actors, open_groups) == [0] * 3


def test_an_edge_and_a_fused_node_share_a_communicator(actors):
    first, second = pair = actors[:2]
    transport = Communicator(pair)
    with InputNode() as factor:
        features = first.run.bind(scaled, 0, factor).with_tensor_transport(transport)
        weights = [first.run.bind(scaled, 1, factor), second.run.bind(torch.square, features)]
        biases = [actor.run.bind(torch.tensor, factor) for actor in pair]
        sums = nodes.allreduce.bind([weights, biases], transport=transport)
        output = MultiOutputNode([node for own in sums for node in own])
    with compiled(output) as execute:
        for factor in (1.0, 3.0):
            want = [(scaled(1, factor) + scaled(0, factor) ** 2).tolist(), 2 * factor]
            assert [tensor.tolist() for tensor in execute(factor)] == want * 2


def test_failures_in_a_node_name_the_actor_and_the_communicator_serves_again(actors):
    def ones_or_raise(rank, lengths):
        if lengths[rank] is None:
            raise KeyError("no such batch")
        return torch.ones(lengths[rank])

    transport = Communicator(actors)
    # Ray skips the node on a rank whose input raised. That must never pair with the next execution.
    for odd, words in [(3, "count 3"), (None, "input raised an error")]:
        with InputNode() as lengths:
            inputs = [actor.run.bind(ones_or_raise, rank, lengths) for rank, actor in enumerate(actors)]
            output = MultiOutputNode(nodes.allreduce.bind(inputs, transport=transport))
        with compiled(output) as execute:
            with pytest.raises(KeyError, match="no such batch"):
                execute([None] * 3)
            assert [tensor.tolist() for tensor in execute([2] * 3)] == [[3, 3]] * 3
            with pytest.raises(hocket.MismatchError, match=f"{words}.*rank 2 is .*{actor_id(actors[2])}"):
                execute([2, 2, odd])
        assert each(actors, open_groups) == [1] * 3
    transport.destroy()


def test_a_killed_writer_ends_the_graph_and_frees_the_reader(actors):
    writer, reader = Worker.remote(), actors[0]
    transport = Communicator([writer, reader])
    with InputNode() as length:
        edge = writer.run.bind(produce, length).with_tensor_transport(transport, _static_shape=True)
        output = reader.run.bind(summarise, edge)
    with compiled(output) as execute:
        assert execute(2)[2] == "text"
        ray.kill(writer)  # The reader is now waiting inside hocket.
        with pytest.raises((ray.exceptions.RayActorError, ray.exceptions.RayChannelError)):
            while True:
                execute(2)
    transport.destroy()
    assert on(reader, open_groups, 0) == 0


def test_bad_uses_are_refused(actors):
    with pytest.raises(hocket.ArgumentError, match="listed twice"):
        Communicator([actors[0], actors[0]])
    with pytest.raises(hocket.ArgumentError, match="at least one"):
        Communicator([])
    with pytest.raises(hocket.ArgumentError, match="not one of"):
        Communicator(actors[:2]).get_rank(actors[2])
    with pytest.raises(RuntimeError, match="only in its actors"):
        Communicator(actors).send(torch.ones(1), 1)
