"""Runs a test's body in forked ranks."""

import functools
import inspect
import multiprocessing
import os
import subprocess
import sys
import textwrap
import time
import traceback

import hocket

HANG_SECONDS = 100
TIMEOUT = 60
FORK = multiprocessing.get_context("fork")


def _be_rank(body, rank, report):
    try:
        body(rank)
    except BaseException:
        report.send(traceback.format_exc())
        os._exit(1)


def run(size, body, exit_codes=None):
    """Calls body(rank) in `size` processes. `exit_codes` gives, by rank, those that must not be 0."""
    pipes = [FORK.Pipe(duplex=False) for _ in range(size)]
    members = [FORK.Process(target=_be_rank, args=(body, rank, pipes[rank][1])) for rank in range(size)]
    for member in members:
        member.start()
    deadline = time.monotonic() + HANG_SECONDS
    for member in members:
        member.join(max(0, deadline - time.monotonic()))
    codes = [member.exitcode for member in members]
    for member in members:
        member.kill()
        member.join()
    reports = [f"rank {rank}: {pipe.recv()}" for rank, (pipe, _) in enumerate(pipes) if pipe.poll()]
    assert not reports, "\n".join(reports)
    assert codes == [(exit_codes or {}).get(rank, 0) for rank in range(size)]


def run_group(size, body, exit_codes=None, **config):
    """Calls body(comm) in each rank of a new group."""
    group_id = hocket.make_group_id()

    def join(rank):
        with hocket.init(rank, size, group_id=group_id, **{"timeout": TIMEOUT, **config}) as comm:
            body(comm)

    run(size, join, exit_codes)


def ranks(size, exit_codes=None, **config):
    """Makes a test of a function whose first argument is a communicator."""

    def decorate(function):
        @functools.wraps(function)
        def test(**arguments):
            run_group(size, lambda comm: function(comm, **arguments), exit_codes, **config)

        test.__signature__ = inspect.Signature(list(inspect.signature(function).parameters.values())[1:])
        return test

    return decorate


def launch(size, script):
    """Runs a script in new interpreters, under `hocket run`."""
    command = [sys.executable, "-m", "hocket", "run", "-n", str(size)]
    command += [sys.executable, "-X", "dev", "-c", textwrap.dedent(script)]
    return subprocess.run(command, capture_output=True, text=True, timeout=HANG_SECONDS)


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)
