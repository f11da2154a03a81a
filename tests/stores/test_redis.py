import signal
import subprocess
import time

import harness

PASSWORD = "open/se@same"


class RedisStore(harness.KeysAndValues, harness.StoreTest):
    def setUp(self):
        super().setUp()
        self.port = harness.free_port()
        self.place = f"127.0.0.1:{self.port}"
        self.address = f"redis://:open%2Fse@same@{self.place}/job"
        self.start_server()

    def start_server(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", "", "--requirepass", PASSWORD]
        self.server = subprocess.Popen(
            ["redis-server", *options], cwd=self.folder, stdout=subprocess.PIPE, text=True
        )
        self.addCleanup(self.server.communicate)
        self.addCleanup(self.server.kill)
        self.assertTrue(any("Ready to accept" in line for line in self.server.stdout))

    def redis(self, *command):
        client = ["redis-cli", "-h", "127.0.0.1", "-p", str(self.port), "--no-auth-warning", "-a", PASSWORD]
        return subprocess.check_output([*client, *command], text=True).strip()

    def test_keys_expire_and_belong_to_their_job(self):
        shell = self.opened(self.address)
        shell.ask("set first 1")
        shell.ask("replace second - 2")
        for key in ("job:first", "job:second"):
            self.assertIn(int(self.redis("TTL", key)), range(31, 91))
        self.assertEqual(self.opened(self.address + "2").ask("get first"), "absent")

    def test_a_named_user_logs_in(self):
        self.redis("ACL", "SETUSER", "ann", "on", ">word", "~job:*", "+get")
        shell = self.opened(f"redis://ann:word@{self.place}/job")
        self.assertEqual(shell.ask("get key"), "absent")
        self.assertRegex(shell.ask("set key value"), "SYSTEM.*refused SET.*NOPERM")

    def test_a_password_is_checked_and_never_shown(self):
        self.assertEqual(self.shell(self.address).ask("open"), f"redis://{self.place}/job")
        self.assertRegex(
            self.opened(f"redis://{self.place}/job").ask("get key"), "ARGUMENT.*wants a password"
        )
        answers = [self.opened(f"redis://:hunter2@{self.place}/job").ask("get key")]
        for address in (
            "redis://:hunter2@{}",
            "redis://hunter2@{}/job",
            "rediss://:hunter2@{}/job",
            "redis://{}/job?password=hunter2",
            "redis://{}/job?password=x@hunter2",
            "redis://user:hunter2/job",
        ):
            answers.append(self.shell(address.format(self.place)).ask("open"))
        for answer in answers:
            self.assertIn("ARGUMENT", answer)
            self.assertNotIn("hunter2", answer)

    def test_a_late_server_is_waited_for(self):
        self.server.kill()
        self.server.wait()
        shell = self.opened(self.address)
        self.assertEqual(shell.ask("get key"), "absent")
        shell.tell("set key value")
        time.sleep(0.05)
        self.start_server()
        self.assertEqual((shell.answer(), self.redis("GET", "job:key")), ("ok", "value"))

    def test_a_frozen_server_meets_the_deadline(self):
        self.server.send_signal(signal.SIGSTOP)
        with self.within(3):
            self.assertRegex(
                self.opened(self.address, HOCKET_TIMEOUT="200ms").ask("get key"), f"TIMEOUT.*{self.place}"
            )

    def test_what_is_not_redis_is_named(self):
        for words in (b"HTTP/1.1 400 Bad Request\r\n", b"*2000000000\r\n", b"$99999\r\n" + b"x" * 9000):
            shell = self.opened(f"redis://127.0.0.1:{self.impostor(words)}/job")
            self.assertRegex(shell.ask("get key"), "SYSTEM.*not Redis")

    def test_a_library_that_cannot_be_loaded_is_named(self):
        with open(f"/proc/{self.opened(self.address).pid}/maps") as maps:
            name = next(line for line in maps if "libhiredis" in line).strip().rpartition("/")[2]
        for parts in range(3, name.count(".") + 2):
            (self.folder / ".".join(name.split(".")[:parts])).touch()
        answer = self.shell(self.address, LD_LIBRARY_PATH=str(self.folder)).ask("open")
        self.assertRegex(answer, "UNSUPPORTED.*needs libhiredis.so")
