"""open-mpi/ompi#6322: a job that is interrupted or killed, launcher and all, leaves nothing in /dev/shm."""

import contextlib
import itertools
import os
import signal
import subprocess
import time
from pathlib import Path

from harness import COMMAND, CommandTest, process_state, shell

RANKS = 3
PRIVATE_MOUNTS = ["unshare", "--user", "--map-root-user", "--mount"]
# During set-up, the last rank holds the others up by never joining.
RANK = f"""echo $$ > pid$r; echo $PPID > parent$r
[ "$STAGE$r" = set-up{RANKS - 1} ] && idle
exec "$0" bench allreduce -b 1M -e 1M -n 2000000000"""


def has_shared_memory(pid):
    return "/memfd:hocket" in Path(f"/proc/{pid}/maps").read_text()


def has_socket(pid):
    with contextlib.suppress(FileNotFoundError):  # a descriptor was closed meanwhile
        return any(os.readlink(entry).startswith("socket:") for entry in Path(f"/proc/{pid}/fd").iterdir())
    return False


class Leftovers(CommandTest):
    def setUp(self):
        """Other programs come and go in the real /dev/shm, so the job gets its own if it may."""
        super().setUp()
        self.shm = self.folder / "shm"
        self.shm.mkdir()
        self.wrapper = [*PRIVATE_MOUNTS, "sh", "-c", f'mount --bind {self.shm} /dev/shm && exec "$@"', "sh"]
        if subprocess.run([*self.wrapper, "true"], capture_output=True, check=False).returncode:
            self.shm, self.wrapper = Path("/dev/shm"), []

    def interrupt(self, transport, stage, number):
        for stale in [*self.folder.glob("pid*"), *self.folder.glob("parent*")]:
            stale.unlink()
        settings = {"HOCKET_TRANSPORT": transport, "STAGE": stage}
        launcher = self.start("run", "-n", RANKS, *shell(RANK), COMMAND, wrapper=self.wrapper, env=settings)
        ranks = self.pids(*(f"pid{rank}" for rank in range(RANKS)))
        everyone = {launcher.pid, *self.pids("parent0"), *ranks}
        if stage == "set-up":
            self.wait_until(lambda: all(map(has_socket, ranks[:-1])), "two ranks wait for the third")
        else:
            self.wait_until(lambda: all(map(has_shared_memory, ranks)), "the job runs")
            time.sleep(0.05)
        for pid in everyone:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        self.assertNotEqual(self.finish(launcher).returncode, 0)
        self.wait_until(lambda: not any(map(process_state, everyone)), "all have ended")

    def test_dev_shm_lists_the_same_files_as_before(self):
        before = sorted(self.shm.iterdir())
        for case in itertools.product(["shm", "tcp"], ["set-up", "loop"], [signal.SIGINT, signal.SIGKILL]):
            with self.subTest(case):
                self.interrupt(*case)
                self.assertEqual(sorted(self.shm.iterdir()), before)
