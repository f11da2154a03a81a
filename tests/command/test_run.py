"""How `hocket run` starts a job and ends it."""

import os
import resource
import signal
import subprocess

from harness import CommandTest, shell


def limit_files(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


class Starting(CommandTest):
    def test_each_job_has_its_ranks_and_a_new_secret(self):
        stale = {"HOCKET_RANK": "7", "HOCKET_SIZE": "9", "HOCKET_SECRET": "old"}
        secrets = set()
        for _ in range(2):
            result = self.hocket("run", "-n", 3, *shell("echo $r $HOCKET_SIZE $HOCKET_SECRET"), env=stale)
            lines = sorted(result.stdout.splitlines())
            secret = lines[0].split()[2]
            self.assertRegex(secret, "^[0-9a-f]{64}$")
            self.assertEqual(lines, [f"{rank} 3 {secret}" for rank in range(3)])
            secrets.add(secret)
        self.assertEqual(len(secrets), 2)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_nothing_else_differs_from_a_direct_start(self):
        script = "env | grep -v -e ^HOCKET_ -e ^_= | sort; ls /proc/self/fd; ulimit -n"
        for program in (["sh", "-c", script], ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]):
            options = {"prepare": limit_files(100, 1024)}
            direct = self.hocket(*program, wrapper=["sh", "-c", 'shift; exec "$@"', "sh"], **options).stdout
            wrapper = ["sh", "-c", 'exec "$@"', "sh"]
            both = self.hocket("run", "-n", 2, *program, wrapper=wrapper, **options).stdout
            self.assertEqual(sorted(both.splitlines()), sorted(2 * direct.splitlines()))

    def test_options_after_the_program_are_its_own(self):
        for separator in ([], ["--"]):
            result = self.hocket("run", "-n", 1, *separator, "printf", "%s|", "-n", "", "--help")
            self.assertEqual(result.stdout, "-n||--help|")

    def test_256_ranks_fit_in_1024_descriptors(self):
        result = self.hocket("run", "-n", 256, "printenv", "HOCKET_RANK", prepare=limit_files(1024, 1024))
        self.assertEqual(sorted(map(int, result.stdout.split())), list(range(256)))

    def test_too_few_descriptors(self):
        result = self.hocket("run", "-n", 64, "sleep", 600, prepare=limit_files(40, 40), code=1)
        self.assertRegex(result.stderr, r"\Ahocket: cannot start 64 ranks: .*ulimit -n.*\n\Z")

    def test_a_program_that_cannot_start_gets_one_message(self):
        (self.folder / "plain").write_text("#!/bin/sh\n")
        (self.folder / "junk").write_bytes(b"\0\1\2")
        (self.folder / "junk").chmod(0o755)
        cases = [
            ("absent", 127, "No such file"),
            ("./absent", 127, "No such file"),
            ("", 127, "No such file"),
        ]
        cases += [("plain", 126, "Permission denied"), ("./junk", 126, "Exec format error")]
        for program, code, cause in cases:
            with self.subTest(program):
                path = {"PATH": f"/usr/bin:{self.folder}"}
                result = self.hocket("run", "-n", 4, "--keep-going", program, code=code, env=path)
                self.assertRegex(result.stderr, rf"\Ahocket: cannot run '{program}': {cause}.*\n\Z")

    def test_only_rank_0_gets_the_input(self):
        script = shell("[ $r = 0 ] && await 1 2; echo $r:$(cat); touch $r")
        process = self.start("run", "-n", 3, *script, stdin=subprocess.PIPE)
        self.assertEqual(sorted(self.finish(process, b"hello").stdout.split()), ["0:hello", "1:", "2:"])

    def test_closed_standard_streams(self):
        script = shell("cat && echo out && echo err >&2 && touch $r")
        self.hocket("run", "-n", 2, *script, prepare=lambda: os.closerange(0, 3))
        self.assertEqual(sorted(os.listdir(self.folder)), ["0", "1"])


class Ending(CommandTest):
    def test_the_first_failure_is_named_and_gives_the_code(self):
        script = """
            if [ $r = 2 ]; then echo $$ > pid; mv pid victim; printf 'last words' >&2; exit 7; fi
            await victim; while kill -0 $(cat victim) 2> /dev/null; do sleep 0.01; done
            echo "survivor $r"; exit 1"""
        result = self.hocket("run", "-n", 3, *shell(script), code=7)
        [pid] = self.pids("victim")
        self.assertEqual(result.stderr, f"last words\nhocket: rank 2 (pid {pid}) exited with code 7\n")
        self.assertEqual(sorted(result.stdout.splitlines()), ["survivor 0", "survivor 1"])

    def test_survivors_get_term_then_kill_even_if_stopped(self):
        script = """
            case $r in
            0) trap 'echo running got TERM; exit' TERM; echo $$ > 0; idle;;
            1) trap 'echo stopped got TERM; exit' TERM; echo $$ > 1; kill -STOP $$; idle;;
            2) trap '' TERM; echo $$ > 2; idle;;
            3) await 0 1 2; kill -KILL $$;;
            esac"""
        result = self.hocket("run", "-n", 4, "--kill-after", 1, *shell(script), code=137)
        self.assertRegex(result.stderr, r"hocket: rank 3 \(pid \d+\) was killed by signal 9 \(Killed\)\n")
        self.assertIn("killing 1 rank that did not end", result.stderr)
        self.assertEqual(sorted(result.stdout.splitlines()), ["running got TERM", "stopped got TERM"])
        self.assert_gone(self.pids("0", "1", "2"))

    def test_keep_going_outlasts_the_grace_and_names_every_failure(self):
        script = "case $r in 0) sleep 1.3; echo finished;; 1) exit 4;; 2) sleep 1.3; exit 5;; esac"
        result = self.hocket("run", "-n", 3, "--keep-going", *shell(script), code=4)
        self.assertEqual(result.stdout, "finished\n")
        self.assertRegex(result.stderr, r"rank 1 .* code 4\n.*rank 2 .* code 5\n")

    def test_a_finished_job_leaves_no_child_or_daemon(self):
        script = """
            sleep 600 & echo $! > child$r
            (setsid sh -c "trap '' TERM; echo \\$\\$ > daemon$r; exec sleep 600" &)
            await daemon$r"""
        result = self.hocket("run", "-n", 2, "--kill-after", 0.1, *shell(script))
        self.assertEqual(result.stderr, "")
        self.assert_gone(self.pids("child0", "child1", "daemon0", "daemon1"))

    def test_an_ignored_sigchld_does_not_hide_the_exit_code(self):
        def ignore():
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)

        self.assertIn("code 3", self.hocket("run", "-n", 2, *shell("exit 3"), prepare=ignore, code=3).stderr)

    def test_the_recovery_example_loses_a_rank_and_finishes(self):
        result = self.hocket("run", "-n", 4, "--keep-going", os.environ["TEST_RECOVER"], code=128 + 9)
        for old, new in (0, 0), (1, 1), (3, 2):
            self.assertIn(f"rank {old}: rank 2 (host", result.stdout)
            self.assertIn(f"rank {old}, now {new} of 3: the mean is 499.500\n", result.stdout)
