import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import harness

GREETING_START = b"hocket-store\0"
GREETING_BYTES, QUERY_BYTES, ANSWER_BYTES = 87, 1232, 545
LISTENING = "0A"

# Runs a command where the given hosts file is the only one, and the name server never answers.
PRIVATE_NAMES = """
import os, socket, subprocess, sys
subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
for name in ("hosts", "resolv.conf", "nsswitch.conf"):
    subprocess.run(["mount", "--bind", f"{sys.argv[1]}/{name}", f"/etc/{name}"], check=True)
silent = socket.socket(type=socket.SOCK_DGRAM)
silent.bind(("127.0.0.1", 53))
silent.set_inheritable(True)
os.execv(sys.argv[2], sys.argv[2:])
"""


def listening_addresses(pid, port):
    """In the kernel's hexadecimal."""
    tables = [Path(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6")]
    rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()]
    return [row[1][:-5] for row in rows if row[3] == LISTENING and row[1].endswith(f":{port:04X}")]


class TcpStore(harness.KeysAndValues, harness.StoreTest):
    def setUp(self):
        super().setUp()
        self.port = harness.free_port()
        self.address = f"tcp://127.0.0.1:{self.port}"

    def stray(self):
        link = socket.create_connection(("127.0.0.1", self.port), timeout=10)
        self.addCleanup(link.close)
        return link

    def private_names(self, sources="files"):
        (self.folder / "hosts").write_text("127.0.0.1 localhost\n127.0.1.1 head\n")
        (self.folder / "resolv.conf").write_text("nameserver 127.0.0.1\noptions timeout:20\n")
        (self.folder / "nsswitch.conf").write_text(f"hosts: {sources}\n")
        return [*harness.offline(), sys.executable, "-c", PRIVATE_NAMES, self.folder]

    def test_ipv6_and_names(self):
        for host in ("[::1]", "localhost"):
            server = self.opened(f"tcp://{host}:{self.port}", 0, self.private_names())
            beside = harness.beside(server)
            self.assertEqual(self.opened(f"tcp://{host}:{self.port}", 1, beside).ask("set key value"), "ok")
            self.assertEqual(server.ask("get key"), "value")

    def test_only_a_name_that_peers_may_resolve_otherwise_is_served_everywhere(self):
        for host, expected in (("127.0.0.1", "0100007F"), ("localhost", "0100007F"), ("head", "0+")):
            server = self.opened(f"tcp://{host}:{self.port}", 0, self.private_names())
            self.assertRegex(" ".join(listening_addresses(server.pid, self.port)), f"^{expected}$")

    def test_a_look_up_fails_by_name_and_in_time(self):
        unknown = self.shell("tcp://nobody:1", 1, self.private_names())
        self.assertRegex(unknown.ask("open"), "ARGUMENT: cannot look up.*nobody")
        slow = self.shell("tcp://nobody:1", 1, self.private_names("dns"), HOCKET_TIMEOUT="200ms")
        with self.within(5):
            self.assertRegex(slow.ask("open"), "TIMEOUT.*look-up.*nobody")

    def test_rank_0_cannot_serve_another_hosts_address(self):
        shell = self.shell("tcp://192.0.2.1:4000", 0, self.private_names())
        self.assertRegex(shell.ask("open"), "SYSTEM: cannot serve tcp://192.0.2.1:4000")

    def test_a_port_in_use_fails_rank_0_at_once(self):
        with socket.create_server(("127.0.0.1", self.port)), self.within(3):
            self.assertRegex(self.shell(self.address, 0).ask("open"), f"SYSTEM.*port {self.port} is in use")

    def test_a_late_server_is_waited_for(self):
        client = self.opened(self.address, 1)
        self.assertEqual(client.ask("get key"), "absent")
        client.tell("set key value")
        time.sleep(0.05)
        server = self.opened(self.address, 0)
        self.assertEqual((client.answer(), server.ask("get key")), ("ok", "value"))

    def test_waits_end_at_the_deadline_or_the_hook(self):
        with self.within(3):
            hasty = self.opened(self.address, 1, HOCKET_TIMEOUT="100ms")
            self.assertRegex(hasty.ask("set key value"), f"TIMEOUT.*{self.address}: Connection refused")
            patient = self.opened(f"tcp://127.0.0.1:{self.impostor(b'')}", 1, HOCKET_TIMEOUT="never")
            patient.tell("get key")
            patient.send_signal(signal.SIGUSR1)
            self.assertIn("ABORTED", patient.answer())

    def test_a_rank_that_starts_again_first_loses_nothing_to_the_old_server(self):
        server, client = self.opened(self.address, 0), self.opened(self.address, 1)
        for turn in range(10):
            client.tell(f"set key {turn}")
            if turn:
                time.sleep(0.002 * turn)
                self.assertEqual((server.ask("close"), server.ask("open")), ("ok", self.address))
            self.assertEqual((client.answer(), server.ask("get key")), ("ok", str(turn)))
            client.ask("close")
            client.ask("open")

    def test_another_process_takes_over_when_ranks_are_handed_out(self):
        first, second = self.opened(self.address), self.opened(self.address)
        first.ask("close")
        self.assertEqual(second.ask("draw counter 2"), "1 2")

    def test_strays_delay_nobody(self):
        _, client = self.opened(self.address, 0), self.opened(self.address, 1)
        self.stray()
        self.stray().close()
        self.stray().sendall(GREETING_START)
        browser = self.stray()
        browser.sendall(b"GET / HTTP/1.1\r\n\r\n")
        with self.within(2):
            self.assertEqual((client.ask("set key value"), client.ask("get key")), ("ok", "value"))
            self.assertEqual(len(browser.makefile("rb").read()), GREETING_BYTES)

    def test_silent_strays_cannot_take_every_descriptor(self):
        server = self.opened(self.address, 0, ["prlimit", "--nofile=40"])
        for _ in range(40):
            self.stray()
        with self.within(4):
            self.assertEqual(self.opened(self.address, 1).ask("set key value"), "ok")
        self.assertLess(len(os.listdir(f"/proc/{server.pid}/fd")), 20)

    def test_a_wrong_secret_is_refused(self):
        server = self.opened(self.address, 0, HOCKET_SECRET="right")
        for secret in ("wrong", ""):
            self.assertRegex(
                self.opened(self.address, 1, HOCKET_SECRET=secret).ask("set key value"),
                "ARGUMENT.*HOCKET_SECRET",
            )
        self.assertEqual(server.ask("get key"), "absent")
        self.assertEqual(self.opened(self.address, 1, HOCKET_SECRET="right").ask("set key value"), "ok")

    def test_a_recorded_dialogue_is_of_no_use_again(self):
        server = self.opened(self.address, 0, HOCKET_SECRET="right")
        with socket.create_server(("127.0.0.1", 0)) as relay:
            client = self.opened(f"tcp://127.0.0.1:{relay.getsockname()[1]}", 1, HOCKET_SECRET="right")
            client.tell("set key old")
            link, said = self.stray(), []
            with relay.accept()[0] as caller:
                for source, target, length in (
                    (link, caller, GREETING_BYTES),
                    (caller, link, QUERY_BYTES),
                    (link, caller, ANSWER_BYTES),
                ):
                    said.append(source.makefile("rb").read(length))
                    target.sendall(said[-1])
        greeting, query, answer = said
        self.assertEqual((client.answer(), server.ask("set key new")), ("ok", "ok"))
        again = self.stray()
        again.sendall(query)
        again.makefile("rb").read()
        self.assertEqual(server.ask("get key"), "new")
        fooled = self.opened(f"tcp://127.0.0.1:{self.impostor(greeting + answer)}", 1, HOCKET_SECRET="right")
        self.assertIn("ARGUMENT", fooled.ask("set key old"))

    def test_another_program_or_version_is_named(self):
        for words, expected in (
            (b"SSH-2.0-OpenSSH_9.2\r\n", "SYSTEM.*no hocket store"),
            (GREETING_START + b"\x63", "MISMATCH.*version 99"),
        ):
            self.assertRegex(
                self.opened(f"tcp://127.0.0.1:{self.impostor(words)}", 1).ask("get key"), expected
            )

    def test_the_table_is_bounded(self):
        commands = ["open", *(f"set key-{i} value" for i in range(1025)), "remove key-0", "set key value"]
        settings = {"HOCKET_STORE": self.address, "HOCKET_RANK": "0"}
        answers = subprocess.check_output([harness.SHELL, *commands], env=settings, text=True).splitlines()
        self.assertEqual([i for i, answer in enumerate(answers) if "no room" in answer], [1025])

    def test_the_server_blocks_signals_and_leaves_nothing(self):
        server = self.shell(self.address, 0)
        server.ask("close")
        process = Path(f"/proc/{server.pid}")
        before = set(os.listdir(process / "fd"))
        server.ask("open")
        self.stray().recv(1)
        (thread,) = set(os.listdir(process / "task")) - {str(server.pid)}
        self.assertRegex((process / "task" / thread / "status").read_text(), r"SigBlk:\s*fffffff")
        server.ask("close")
        self.assertEqual(set(os.listdir(process / "fd")), before)

    def test_bad_addresses_are_refused(self):
        for place in (
            "",
            "a",
            "a:",
            ":1",
            "a:0",
            "a:65536",
            "a:1x",
            "a:-1",
            "::1:80",
            "[::1",
            "[a]:1",
            "[::1]80",
        ):
            self.assertRegex(self.shell(f"tcp://{place}", 1).ask("open"), "ARGUMENT: HOCKET_STORE.*host:port")
