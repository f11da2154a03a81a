"""Runs a function on every rank of a job."""

import faulthandler
import itertools
import os
import pickle
import signal
import sys
import time
import traceback
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

LIMIT = 150  # seconds: only a hang gets there
RELEASE = tuple(int(part) for part in torch.__version__.split(".")[:2])
SHARED = "cpu:hocket,cuda:gloo"

needs_backend_class = pytest.mark.skipif(RELEASE < (2, 14), reason="PyTorch has no hook for it before 2.14")
# hocket takes another shape in a group that it shares.
both_shapes = pytest.mark.parametrize("backend", ["hocket", pytest.param(SHARED, marks=needs_backend_class)])


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Job:
    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()

    def join(self, rank, size, backend="hocket", **options):
        store = dist.FileStore(str(self.folder / f"store{self._number}"), -1)
        dist.init_process_group(backend, store=store, rank=rank, world_size=size, **options)

    def signal(self, name):
        (self.folder / name).touch()

    def wait_for(self, name):
        while not (self.folder / name).exists():
            time.sleep(0.005)

    def run(self, body, size=3, backend="hocket", timeout=90, killed=()):
        """Gives what `body(rank)` returned on each rank. With no `backend`, `body` joins by itself."""
        self._number = next(self._numbers)
        sys.stdout.flush()
        pids = []
        for rank in range(size):
            pids.append(os.fork())
            if not pids[-1]:
                self._be_rank(body, rank, size, backend, timeout)
        codes = [os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in pids]
        paths = [self._outcome(rank) for rank in range(size)]
        outcomes = [pickle.loads(path.read_bytes()) if path.exists() else None for path in paths]
        expected = [-signal.SIGKILL if rank in killed else 0 for rank in range(size)]
        report = "".join(f"rank {rank}: {outcomes[rank]}\n" for rank in range(size) if codes[rank])
        assert codes == expected, report
        return outcomes

    def _outcome(self, rank):
        return self.folder / f"outcome{self._number}.{rank}"

    def _be_rank(self, body, rank, size, backend, timeout):
        code = 1
        try:
            faulthandler.dump_traceback_later(LIMIT, exit=True, file=sys.__stderr__)
            try:
                if backend:
                    self.join(rank, size, backend, timeout=timedelta(seconds=timeout))
                outcome = pickle.dumps(body(rank))
                if dist.is_initialized():
                    dist.destroy_process_group()
                code = 0
            except BaseException:
                outcome = pickle.dumps(traceback.format_exc())
            self._outcome(rank).write_bytes(outcome)
            sys.stdout.flush()
        finally:
            os._exit(code)
