"""Processes that each hold one store, and what every store of keys and values must do."""

import contextlib
import os
import socket
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path

SHELL = os.environ["TEST_SHELL"]
CLEARED_PREFIXES = ("HOCKET_", "OMPI_", "PMI_", "PMIX_", "MPI_", "SLURM_", "TORCHELASTIC_")
os.environ["PATH"] += ":/usr/sbin:/sbin"


def offline():
    """What to put before a command so that it has a network of its own, which leads nowhere."""
    prefix = ["unshare", "--map-root-user", "--mount", "--net"]
    if not os.environ.get("TEST_NEVER_SKIP") and subprocess.run([*prefix, "true"]).returncode:
        raise unittest.SkipTest("this machine allows no namespaces")
    return prefix


def beside(process):
    return ["nsenter", f"--target={process.pid}", "--user", "--mount", "--net", "--preserve-credentials"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Shell(subprocess.Popen):
    def tell(self, command):
        self.stdin.write(command + "\n")
        self.stdin.flush()

    def answer(self):
        return self.stdout.readline().rstrip("\n")

    def ask(self, command):
        self.tell(command)
        return self.answer()


class StoreTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def shell(self, store="", rank="", prefix=(), program=(SHELL,), **variables):
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(CLEARED_PREFIXES)
        }
        environment["HOCKET_RECORDS"] = "off"
        environment |= {"HOCKET_STORE": store, "HOCKET_RANK": str(rank), "HOCKET_TIMEOUT": "30", **variables}
        shell = Shell(
            [*prefix, *program], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.addCleanup(self.finish, shell)
        return shell

    def finish(self, shell):
        try:
            shell.communicate(timeout=10)
        finally:
            shell.kill()
        self.assertEqual(shell.returncode, 0)

    def opened(self, *arguments, **variables):
        shell = self.shell(*arguments, **variables)
        self.assertNotRegex(shell.ask("open"), "^[A-Z_]+: |^$")
        return shell

    def impostor(self, words):
        """The port of a server that says `words` to its first caller."""
        listener = socket.create_server(("127.0.0.1", 0))
        listener.settimeout(30)

        def serve():
            with listener, listener.accept()[0] as link, contextlib.suppress(ConnectionError):
                link.sendall(words)
                while link.recv(4096):
                    pass

        threading.Thread(target=serve, daemon=True).start()
        return listener.getsockname()[1]

    @contextlib.contextmanager
    def within(self, seconds):
        start = time.monotonic()
        yield
        self.assertLess(time.monotonic() - start, seconds)


class KeysAndValues:
    """For a StoreTest with an `address`."""

    def test_one_process_reads_what_another_wrote(self):
        first, second = self.opened(self.address, 0), self.opened(self.address, 1)
        for writer, reader in ((first, second), (second, first)):
            key, longest = "k" * 127, "%s\\" * 170 + "v"
            self.assertEqual(reader.ask(f"get {key}"), "absent")
            for value in (longest, "short"):
                self.assertEqual(writer.ask(f"set {key} {value}"), "ok")
                self.assertEqual(reader.ask(f"get {key}"), value)
            self.assertEqual(reader.ask(f"get {key[1:]}"), "absent")
            writer.ask(f"remove {key}")
            self.assertEqual(reader.ask(f"get {key}"), "absent")

    def test_jobs_start_on_it_one_after_another(self):
        five_times = ["sh", "-c", 'for turn in 1 2 3 4 5; do "$0" || exit; done', os.environ["TEST_EXAMPLE"]]
        expected = [f"rank {rank}: 3 ranks, whose numbers add up to 3" for rank in range(3)]
        for ranks in ((0, 1, 2), ("", "", "")):
            shells = [self.shell(self.address, rank, program=five_times, HOCKET_SIZE="3") for rank in ranks]
            for _ in range(5):
                self.assertEqual(sorted(shell.answer() for shell in shells), expected)

    def test_replace_needs_the_expected_value(self):
        _, shell = self.opened(self.address, 0), self.opened(self.address, 1)
        steps = [
            ("a b", "kept", "absent"),
            ("- a", "replaced", "a"),
            ("- b", "kept", "a"),
            ("b a", "kept", "a"),
            ("a c", "replaced", "c"),
        ]
        for words, outcome, value in steps:
            self.assertEqual((shell.ask(f"replace key {words}"), shell.ask("get key")), (outcome, value))

    def test_processes_without_ranks_never_draw_the_same_number(self):
        shells = [self.shell(self.address) for _ in range(6)]
        for command in ("open", "draw counter 25"):
            for shell in shells:
                shell.tell(command)
            answers = [shell.answer() for shell in shells]
        self.assertEqual(sorted(map(int, " ".join(answers).split())), list(range(1, 151)))
