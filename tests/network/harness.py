"""Starts network_rank on the hosts of a fresh network, and collects how each rank ended."""

import os
import re
import select
import subprocess
import time
import unittest
from typing import NamedTuple

from hosts import Network, inside

# A letter for each rank: its host.
BLOCKED = "aaabbc"
INTERLEAVED = "abacba"
THREE_ROOTS = {"HOCKET_RANKS_PER_ROOT": "2"}
HANG_SECONDS = 150
# A bound on what the library does "at once", or past a deadline.
PROMPT_SECONDS = 8


class Outcome(NamedTuple):
    status: str
    culprit: int
    error: str


class NetworkTest(unittest.TestCase):
    def setUp(self):
        self.network = Network()
        self.addCleanup(self.network.close)

    def start(self, placement, work, settings=None, settings_on=None, wrapper=lambda host: []):
        """`settings_on` holds further settings by host."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("HOCKET_")}
        ranks = []
        for rank, host in enumerate(placement):
            environment = {
                **inherited,
                "HOCKET_RANK": str(rank),
                "HOCKET_SIZE": str(len(placement)),
                "HOCKET_STORE": f"file://{self.network.folder}/store",
                "HOCKET_TIMEOUT": "60",
                "HOCKET_RECORDS": "off",
                **(settings or {}),
                **(settings_on or {}).get(host, {}),
            }
            command = inside(host, *wrapper(host), os.environ["TEST_RANK"], *map(str, work))
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
            ranks.append(subprocess.Popen(command, env=environment, **pipes))
            self.addCleanup(ranks[-1].wait)
            self.addCleanup(ranks[-1].kill)
        return ranks

    def await_running(self, ranks):
        for process in ranks:
            self.assertTrue(select.select([process.stdout], [], [], HANG_SECONDS)[0], "a rank hangs")
            self.assertEqual(process.stdout.readline(), b"running\n")

    def finish(self, ranks):
        deadline = time.monotonic() + HANG_SECONDS
        outputs = [process.communicate(timeout=deadline - time.monotonic()) for process in ranks]
        said = "".join(f"\nrank {rank}: {b''.join(texts).decode()}" for rank, texts in enumerate(outputs))
        self.assertEqual([process.returncode for process in ranks], [0] * len(ranks), said)
        fields = [output.decode().split(" ", 2) for output, _ in outputs]
        return [Outcome(status, int(culprit), error.strip()) for status, culprit, error in fields]

    def check_everything_works(self, placement=INTERLEAVED, settings=None, longest=20_000, **options):
        outcomes = self.finish(self.start(placement, ["check", longest], settings, **options))
        self.assertEqual({outcome.status for outcome in outcomes}, {"OK"}, outcomes)

    def run_to_failure(self, placement, settings=None, timeout=2, **options):
        settings = {"HOCKET_TIMEOUT": str(timeout), **(settings or {})}
        start = time.monotonic()
        outcomes = self.finish(self.start(placement, ["check", 100], settings, **options))
        self.assertLess(time.monotonic() - start, timeout + PROMPT_SECONDS, outcomes)
        self.assertNotIn("OK", {outcome.status for outcome in outcomes}, outcomes)
        return outcomes

    def check_says(self, outcome, *phrases):
        """Whole words only: "rank 1" is not in "rank 12"."""
        for phrase in phrases:
            self.assertRegex(outcome.error, rf"(?<!\w){re.escape(phrase)}(?!\w)")
