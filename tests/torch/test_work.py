"""Calls in flight: their handles and futures, and who else may be listening."""

import gc
import threading
import time
import weakref
from datetime import timedelta

import hocket
import pytest
import torch
import torch.distributed as dist
from torch.utils._python_dispatch import TorchDispatchMode
from torch_job import both_shapes, needs_backend_class


@both_shapes
def test_a_call_is_pending_until_the_peer_joins(job, backend):
    def body(rank):
        tensor = torch.ones(3)
        if rank:
            job.wait_for("checked")
            return dist.all_reduce(tensor)
        work = dist.all_reduce(tensor, async_op=True)
        doubled = work.get_future().then(lambda future: future.value()[0] * 2)
        with pytest.raises(hocket.TimeoutError, match="still running"):
            work.wait(timedelta(milliseconds=20))
        assert not work.is_completed() and not doubled.done()
        job.signal("checked")
        assert doubled.wait().tolist() == [4, 4, 4]
        assert work.is_completed() and work.wait() and work.result()[0].tolist() == [2, 2, 2]
        assert work.get_future().value()[0].data_ptr() == tensor.data_ptr()

    job.run(body, 2, backend)


def test_a_dropped_work_still_ends_and_frees_its_tensors(job):
    def body(rank):
        if rank:
            job.wait_for("started")
        strided, temporary = torch.ones(4, 2).t(), torch.ones(1 << 20)
        alive = weakref.ref(temporary)
        dist.all_reduce(temporary, async_op=True)
        dist.all_reduce(strided, async_op=True)
        del temporary
        assert rank or alive() is not None
        job.signal("started")
        while not (strided == 2).all():
            time.sleep(0.005)
        while alive() is not None:
            time.sleep(0.005)

    job.run(body, 2)


def test_finished_calls_leave_nothing_for_the_garbage_collector(job):
    def body(rank):
        gc.disable()
        alive = []
        for _ in range(20):
            tensor = torch.ones(4, 2).t()
            alive.append(weakref.ref(tensor))
            dist.all_reduce(tensor, async_op=True).get_future().wait()
        del tensor
        while any(reference() is not None for reference in alive):
            time.sleep(0.005)

    job.run(body, 2)


def test_a_futures_callback_may_wait_for_another_call(job):
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()

    def body(rank):
        for _ in range(20):
            future = dist.all_reduce(torch.ones(1), async_op=True).get_future()
            assert future.then(again).then(again).wait()[0].item() == 8

    job.run(body, 2)


def test_a_second_thread_may_call_while_the_first_waits(job):
    def body(rank):
        first, second = torch.ones(1), torch.ones(2)
        if rank:
            job.wait_for("both started")
            dist.all_reduce(first)
            dist.all_reduce(second)
        else:
            thread = threading.Thread(target=dist.all_reduce, args=[first])
            thread.start()
            while not dist.group.WORLD._get_sequence_number_for_group():
                time.sleep(0.005)
            time.sleep(0.1)
            work = dist.all_reduce(second, async_op=True)
            job.signal("both started")
            work.wait()
            thread.join()
        assert torch.cat([first, second]).tolist() == [2, 2, 2]

    job.run(body, 2)


@needs_backend_class
def test_modes_hooks_and_the_profiler_see_calls(job):
    seen = []

    class Listener(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            seen.append(str(function))
            return function(*arguments, **keywords or {})

    def body(rank):
        tensor = torch.ones(2)
        with Listener():
            dist.all_reduce(tensor)
        assert seen == ["c10d.allreduce_.default"]
        with torch.profiler.profile() as profile:
            work = dist.all_reduce(tensor, async_op=True)
            while not work.is_completed():
                pass
        assert "c10d::allreduce_" in [event.name for event in profile.events()]
        dist.group.WORLD.register_pre_hook(1, lambda call: seen.append(call.name.name))
        dist.all_reduce(tensor)
        assert seen[1:] == ["ALLREDUCE"] and tensor.tolist() == [8, 8]

    job.run(body, 2)
