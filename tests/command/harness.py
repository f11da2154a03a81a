"""Starts the command under test, and makes sure that nothing outlives a test."""

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

COMMAND = os.environ["TEST_COMMAND"]
HANG_SECONDS = 60
CLEARED_PREFIXES = ("HOCKET_", "HWLOC_", "OMPI_", "PMI_", "PMIX_", "SLURM_")

# For the scripts that ranks run. They start in the test's own folder, and meet through files there.
SHELL_PRELUDE = """
await() { for file; do while [ ! -e "$file" ]; do sleep 0.01; done; done; }
idle() { while :; do sleep 0.02; done; }
r=$HOCKET_RANK
"""


def shell(script):
    return ["sh", "-c", SHELL_PRELUDE + script]


def process_state(pid):
    """The letter that ps shows, or None once the process has ended."""
    try:
        state = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state in "ZX" else state


def restore_signals():
    """A test runner in the background, or under nohup, has some of them ignored."""
    for name in ("INT", "QUIT", "HUP", "TSTP", "TTIN", "TTOU"):
        signal.signal(getattr(signal, "SIG" + name), signal.SIG_DFL)


class CommandTest(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, *arguments, wrapper=(), env=None, prepare=None, **options):
        def before_exec():
            restore_signals()
            if prepare:
                prepare()

        inherited = {name: text for name, text in os.environ.items() if not name.startswith(CLEARED_PREFIXES)}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*wrapper, COMMAND, *map(str, arguments)],
            env={**inherited, "HOCKET_RECORDS": "off", **(env or {})},
            cwd=self.folder,
            preexec_fn=before_exec,
            **{**streams, **options},
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def finish(self, process, input=None, decode=True):
        streams = process.communicate(input, timeout=HANG_SECONDS)
        out, err = (data.decode() if decode and data is not None else data for data in streams)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def hocket(self, *arguments, code=0, decode=True, **options):
        result = self.finish(self.start(*arguments, **options), decode=decode)
        self.assertEqual(result.returncode, code, result.stderr)
        return result

    def wait_until(self, condition, what):
        deadline = time.monotonic() + HANG_SECONDS
        while not condition():
            self.assertLess(time.monotonic(), deadline, f"gave up waiting until {what}")
            time.sleep(0.005)

    def read_until(self, fd, wanted):
        seen = b""
        while wanted not in seen:
            data = b""
            if select.select([fd], [], [], HANG_SECONDS)[0]:
                with contextlib.suppress(OSError):  # a closed terminal gives EIO
                    data = os.read(fd, 4096)
            self.assertTrue(data, f"{wanted!r} did not come after {seen!r}")
            seen += data
        return seen

    def pids(self, *names):
        """Waits for processes to write their ids to these files."""
        paths = [self.folder / name for name in names]
        self.wait_until(lambda: all(path.exists() and path.read_text() for path in paths), f"{names} exist")
        return [int(path.read_text()) for path in paths]

    def assert_gone(self, pids):
        self.assertEqual([pid for pid in pids if process_state(pid)], [])
