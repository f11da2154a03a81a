"""Runs PyTorch's own distributed tests on one back end, and counts the outcomes. See docs/pytorch.md.

The suite of test_distributed_spawn.py comes with PyTorch itself. --checkout adds the suites that every
c10d back end shares. Both need `pip install expecttest`.
"""

import argparse
import dataclasses
import importlib
import importlib.util
import json
import multiprocessing
import os
import signal
import sys
import tempfile
import unittest
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SHIPPED = "torch.testing._internal.distributed.distributed_test"
IN_CHECKOUT = ["test_c10d_collectives", "test_c10d_p2p", "test_c10d_process_group"]
FORK = multiprocessing.get_context("fork")


def fork_instead_of_spawning() -> None:
    """Importing PyTorch again for each rank of each test would take most of the time."""
    import torch
    import torch.multiprocessing

    torch.multiprocessing.set_start_method("fork", force=True)
    torch.multiprocessing.set_start_method = lambda *_, **__: None
    torch.multiprocessing.get_context = lambda *_: FORK  # type: ignore[assignment]
    torch.optim.SGD([torch.ones(1)])  # imports much on first use


def shipped_suite(backend: str) -> type[unittest.TestCase]:
    """Its tests name the back ends that they run on, so `backend` takes Gloo's place in the text."""
    from torch.testing._internal.common_distributed import DistTestCases

    for feature in ("gpu", "cuda", "ddp", "subgroup", "plugin"):
        DistTestCases.backend_feature[feature].add(backend)
    os.environ["BACKEND"] = backend
    spec: Any = importlib.util.find_spec(SHIPPED)
    text = Path(spec.origin).read_text()
    text = text.replace('"gloo"', f'"{backend}"').replace("dist.Backend.GLOO", f'"{backend}"')
    text = text.replace('BACKEND != "mpi", "Only MPI supports', 'False, "Only MPI supports')
    module = sys.modules[SHIPPED] = importlib.util.module_from_spec(spec)
    exec(compile(text, spec.origin, "exec"), vars(module))
    if backend != "gloo":  # only a back end in C++ can give the profiler events such as "gloo:send"
        for name, backends in vars(module).items():
            if name.endswith("PROFILING_SUPPORTED_BACKENDS"):
                backends.remove(backend)

    class Spawn(module.TestDistBackend, module.DistributedTest._DistTestBase):  # type: ignore[name-defined,misc]
        def setUp(self) -> None:
            super().setUp()
            self._spawn_processes()

    return Spawn


def checkout_suites(backend: str, checkout: Path) -> Iterator[tuple[str, type[unittest.TestCase]]]:
    sys.path.insert(0, str(checkout / "test" / "distributed"))
    common: Any = importlib.import_module("c10d_backend_common")
    config = next(config for config in common.C10D_BACKENDS if config.name == "gloo")
    if backend == "hocket":
        more = ("supports_coalescing", "supports_dropped_p2p_work", "supports_gather_single")
        config = dataclasses.replace(config, name=backend, **dict.fromkeys(more, True))
    common.C10D_BACKENDS = (config,)
    for name in IN_CHECKOUT:
        for value in vars(importlib.import_module(name)).values():
            if isinstance(value, type) and getattr(value, "backend_name", None) == backend:
                yield name, value


def run_here(test: unittest.TestCase, folder: Path) -> None:
    os.setsid()
    tempfile.tempdir = str(folder)
    with open(folder / "output", "w") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    result = unittest.TestResult()
    unittest.TestSuite([test]).run(result)
    problems = [text for _, text in result.errors + result.failures]
    outcome = "failed" if problems else "skipped" if result.skipped else "passed"
    detail = "".join(problems) or "".join(reason for _, reason in result.skipped)
    (folder / "outcome").write_text(json.dumps({"outcome": outcome, "detail": detail}))


def run(test: unittest.TestCase, limit: float) -> dict[str, str]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        process = FORK.Process(target=run_here, args=(test, folder))
        process.start()
        try:
            process.join(limit)
        finally:
            if process.exitcode is None and process.pid:
                os.killpg(process.pid, signal.SIGKILL)  # its own session: the test and its ranks
                process.join()
        if (folder / "outcome").exists():
            return dict(json.loads((folder / "outcome").read_text()))
        output = (folder / "output").read_text(errors="replace")[-4000:]
        return {"outcome": "failed", "detail": f"{output}\ncrashed, or ran for over {limit:g} s"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["hocket", "gloo"], default="hocket")
    parser.add_argument("--checkout", type=Path, help="a checkout of PyTorch, at the installed release's tag")
    parser.add_argument("--results", type=Path, help="a JSON file; only tests that failed there run again")
    parser.add_argument("--ranks", type=int, default=8, help="for test_distributed_spawn (default: 8)")
    parser.add_argument("--limit", type=float, default=60, help="seconds for each test (default: 60)")
    parser.add_argument("-k", dest="word", default="", help="only tests whose name holds this")
    options = parser.parse_args()
    if options.checkout and not (options.checkout / "test/distributed/c10d_backend_common.py").is_file():
        parser.error(f"{options.checkout} has no test/distributed/c10d_backend_common.py")
    if options.ranks < 2:
        parser.error("--ranks must be 2 or more")
    if not importlib.util.find_spec("expecttest"):
        parser.error("PyTorch's tests need `pip install expecttest`")
    options.saved = {"version": 1, "backend": options.backend, "tests": {}}
    if options.results and options.results.exists():
        try:
            options.saved = json.loads(options.results.read_text())
            matches = (options.saved["version"], options.saved["backend"]) == (1, options.backend)
        except (OSError, ValueError, KeyError, TypeError):
            matches = False
        if not matches:
            parser.error(f"{options.results} holds something other than results for {options.backend}")
    return options


def main() -> int:
    options = parse_arguments()
    del sys.argv[1:]  # PyTorch's test helpers read them
    os.environ.update(WORLD_SIZE=str(options.ranks), OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    os.environ.setdefault("HOCKET_RECORDS", "off")  # some tests fail a job on purpose
    fork_instead_of_spawning()
    if options.backend == "hocket":
        importlib.import_module("hocket.torch")
    suites = [("test_distributed_spawn", shipped_suite(options.backend))]
    if options.checkout:
        suites += checkout_suites(options.backend, options.checkout)

    results, failed = options.saved["tests"], False
    for suite, test_class in suites:
        counts: Counter[str] = Counter()
        for method in unittest.defaultTestLoader.getTestCaseNames(test_class):
            name = f"{suite}::{method}"
            if options.word not in name:
                continue
            if results.get(name, {"outcome": "failed"})["outcome"] == "failed":
                function = getattr(test_class, method)
                if getattr(function, "__unittest_skip__", False):
                    results[name] = {"outcome": "skipped", "detail": function.__unittest_skip_why__}
                else:
                    results[name] = run(test_class(method), options.limit)
                if options.results:
                    draft = options.results.with_name(options.results.name + ".new")
                    draft.write_text(json.dumps(options.saved, indent=1))
                    draft.replace(options.results)
            counts[results[name]["outcome"]] += 1
            if results[name]["outcome"] == "failed":
                print(f"FAILED {name}", flush=True)
        print(f"{suite}: {counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
        failed |= counts["failed"] > 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
