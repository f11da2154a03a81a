"""Starts jobs on the nodes of cluster.py, and checks what they print."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import cluster

EXAMPLE = os.environ["TEST_EXAMPLE"]
TRANSPORTS = ("shm", "tcp")
CLEARED_PREFIXES = ("HOCKET_", "OMPI_", "PMI_", "PMIX_", "SLURM_", "TORCH")


def sums(size):
    """What the example prints."""
    return [f"rank {rank}: {size} ranks, whose numbers add up to {sum(range(size))}" for rank in range(size)]


class LauncherTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cluster.make()
        cls.folder = Path(tempfile.mkdtemp(dir="/run"))

    def start(self, *command, host=cluster.NAMES[0], **variables):
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(CLEARED_PREFIXES)
        }
        job = subprocess.Popen(
            [*cluster.on(host), *map(str, command)],
            env=environment | {"HOCKET_RECORDS": "off"} | variables,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        self.addCleanup(job.terminate)
        return job

    def assert_prints(self, expected, *jobs):
        """Returns all that the jobs said."""
        said = "".join(job.communicate(timeout=120)[0] for job in jobs)
        self.assertEqual([job.returncode for job in jobs], [0] * len(jobs), said)
        self.assertEqual(
            sorted(line for line in said.splitlines() if line.startswith("rank")), sorted(expected), said
        )
        return said

    def assert_fails(self, pattern, job):
        said = job.communicate(timeout=120)[0]
        self.assertNotEqual(job.returncode, 0, said)
        self.assertRegex(said, pattern)
