"""Ranks that a test steers call by call (see rank.c), and `hocket status` to look at them."""

import json
import os
import select
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

HANG_SECONDS = 60
CLEARED_PREFIXES = ("HOCKET_", "OMPI_", "PMI_", "PMIX_", "SLURM_")
# Quotes, escape and return, a C1 control, a right-to-left override, and a byte that is not UTF-8.
AWKWARD = 'a"b\\c\x1b[2J\r\x9b\u202eé%s\udcff'
AWKWARD_IN_JSON = AWKWARD.replace("\udcff", "\ufffd")


class Rank:
    def __init__(self, environment, log, **options):
        self.log_path = log
        with log.open("wb") as stream:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stream, "bufsize": 0}
            self.process = subprocess.Popen([os.environ["TEST_RANK"]], env=environment, **pipes, **options)
        self.pid = self.process.pid

    def tell(self, *lines):
        self.process.stdin.write("".join(line + "\n" for line in lines).encode(errors="surrogateescape"))

    def answer(self):
        assert select.select([self.process.stdout], [], [], HANG_SECONDS)[0], "the rank hangs"
        return self.process.stdout.readline().decode().strip()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def exit(self):
        self.process.stdin.close()
        return self.process.wait(HANG_SECONDS)


class RecorderTest(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.default_records = self.folder / f"hocket-{os.geteuid()}"
        self.started = []

    def rank(self, rank, size, settings=None, **options):
        inherited = {name: text for name, text in os.environ.items() if not name.startswith(CLEARED_PREFIXES)}
        environment = inherited | {
            "HOCKET_RANK": str(rank),
            "HOCKET_SIZE": str(size),
            "HOCKET_STORE": f"file://{self.folder}/store",
            "HOCKET_TIMEOUT": "100",
            "TMPDIR": str(self.folder),
        }
        log = self.folder / f"log-{len(self.started)}"
        new = Rank(environment | (settings or {}), log, cwd=self.folder, **options)
        self.addCleanup(new.process.__exit__, None, None, None)
        self.addCleanup(new.process.kill)
        self.started.append(new)
        return new

    def job(self, size, settings=None, init="init", **options):
        ranks = [self.rank(rank, size, settings, **options) for rank in range(size)]
        self.do(ranks, init)
        return ranks

    def do(self, ranks, *lines, expect="OK"):
        for rank in ranks:
            rank.tell(*lines)
        self.expect(ranks, expect, len(lines))

    def expect(self, ranks, status, count=1):
        for rank in ranks:
            self.assertEqual([rank.answer() for _ in range(count)], [status] * count, rank.log())

    def status(self, *arguments, code=0):
        command = [os.environ["TEST_COMMAND"], "status", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, timeout=HANG_SECONDS, cwd=self.folder)
        result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        self.assertEqual(result.returncode, code, result.stderr)
        return result

    def groups(self, *arguments, code=0):
        return json.loads(self.status("--json", *arguments, code=code).stdout)["groups"]

    def only_ours(self):
        return [f"--pid={rank.pid}" for rank in self.started if rank.process.poll() is None]

    def wait_until(self, look):
        """Returns the first true thing that `look` gives."""
        deadline = time.monotonic() + HANG_SECONDS
        while not (seen := look()):
            self.assertLess(time.monotonic(), deadline, "gave up waiting")
            time.sleep(0.02)
        return seen

    def live_when(self, condition):
        return self.wait_until(
            lambda: (groups := self.groups(*self.only_ours())) and condition(groups) and groups
        )


def column(group, key):
    return [rank[key] for rank in group["ranks"]]
