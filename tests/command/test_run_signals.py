"""Signals to `hocket run`, and jobs on a terminal."""

import fcntl
import os
import signal
import sys
import termios
import time

from harness import CommandTest, process_state, shell

FAMILY = ["rank0", "rank1", "child0", "child1", "daemon0", "daemon1"]
RAISE_FAMILY = """
    trap '' TERM
    sleep 600 & echo $! > child$r
    (setsid sh -c "echo \\$\\$ > daemon$r; exec sleep 600" &)
    echo $PPID > supervisor$r; echo $$ > rank$r; wait"""

# Takes its signals one at a time, so that a second copy of one would show.
COUNT_INTERRUPTS = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
with open(os.environ["HOCKET_RANK"], "w") as file:
    file.write(str(os.getpid()))
signal.sigwait([signal.SIGINT])
print("twice" if signal.sigtimedwait([signal.SIGINT], 0.3) else "once")
"""


class Signals(CommandTest):
    def test_each_signal_reaches_every_rank(self):
        for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2"):
            with self.subTest(name):
                script = f"ulimit -c 0; trap 'echo $r got {name}; exit 0' {name}; echo $$ > {name}$r; idle"
                process = self.start("run", "-n", 2, *shell(script))
                self.pids(f"{name}0", f"{name}1")
                process.send_signal(getattr(signal, "SIG" + name))
                result = self.finish(process)
                self.assertEqual(sorted(result.stdout.splitlines()), [f"0 got {name}", f"1 got {name}"])
                self.assertEqual(result.returncode, 0)

    def test_ranks_that_die_of_it_give_its_code_and_no_message(self):
        process = self.start("run", "-n", 2, *shell("echo $$ > $r; exec sleep 600"))
        os.kill(self.pids("0", "1")[1], signal.SIGSTOP)
        process.terminate()
        result = self.finish(process)
        self.assertEqual((result.returncode, result.stderr), (143, ""))

    def test_ranks_that_ignore_it_are_killed_in_time_or_at_the_next_one(self):
        for kill_after, repeat in ((0.1, False), (600, True)):
            script = shell(f"trap '' TERM; echo $$ > {repeat}$r; exec sleep 600")
            process = self.start("run", "-n", 2, "--kill-after", kill_after, *script)
            ranks = self.pids(f"{repeat}0", f"{repeat}1")
            process.terminate()
            if repeat:
                self.wait_until(lambda job=process: job.terminate() or job.poll(), "the job has ended")
            self.assertEqual(self.finish(process).returncode, 137)
            self.assert_gone(ranks)

    def test_a_signal_to_the_launcher_and_its_group_arrives_once(self):
        process = self.start("run", "-n", 2, sys.executable, "-c", COUNT_INTERRUPTS, prepare=os.setpgrp)
        self.pids("0", "1")
        process.send_signal(signal.SIGINT)
        os.killpg(process.pid, signal.SIGINT)
        self.assertEqual(self.finish(process).stdout, "once\nonce\n")

    def test_nohup(self):
        script = shell("echo $$ > $r; await go")
        process = self.start("run", "-n", 1, "--kill-after", 0, *script, wrapper=["nohup"])
        self.pids("0")
        process.send_signal(signal.SIGHUP)
        time.sleep(0.1)
        (self.folder / "go").touch()
        self.assertEqual(self.finish(process).returncode, 0)

    def test_stop_and_continue(self):
        process = self.start("run", "-n", 2, *shell("echo $$ > $r; exec sleep 600"), prepare=os.setpgrp)
        everyone = [process.pid, *self.pids("0", "1")]
        for _ in range(2):
            process.send_signal(signal.SIGTSTP)
            self.wait_until(lambda: {process_state(pid) for pid in everyone} == {"T"}, "all have stopped")
            process.send_signal(signal.SIGCONT)
            self.wait_until(lambda: {process_state(pid) for pid in everyone} == {"S"}, "all carry on")

    def test_sigkill_to_the_launchers_group_leaves_nothing(self):
        process = self.start("run", "-n", 2, *shell(RAISE_FAMILY), prepare=os.setpgrp)
        family = self.pids("supervisor0", *FAMILY)
        os.killpg(process.pid, signal.SIGKILL)
        self.wait_until(lambda: not any(map(process_state, family)), "all have ended")

    def test_sigkill_to_the_supervisor_leaves_nothing(self):
        process = self.start("run", "-n", 2, *shell(RAISE_FAMILY))
        supervisor, *family = self.pids("supervisor0", *FAMILY)
        os.kill(supervisor, signal.SIGKILL)
        result = self.finish(process)
        self.assertEqual(result.returncode, 137)
        self.assertIn("supervisor", result.stderr)
        self.assert_gone(family)


class Terminal(CommandTest):
    def start_on_terminal(self, *arguments, **options):
        self.terminal, device = os.openpty()
        self.addCleanup(os.close, self.terminal)

        def take_terminal():
            os.setsid()
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        streams = {"stdin": device, "stdout": device, "stderr": device}
        process = self.start(*arguments, prepare=take_terminal, **streams, **options)
        os.close(device)
        return process

    def test_rank_0_reads_the_terminal_and_all_write_to_one(self):
        script = """
            [ -t 1 ] && [ -t 2 ] || exit 9
            if [ $r = 0 ]; then [ -t 0 ] && printf 'name? '; read name; echo "hello $name"; else cat; fi"""
        process = self.start_on_terminal("run", "-n", 2, *shell(script))
        self.read_until(self.terminal, b"name? ")
        os.write(self.terminal, b"you\n")
        self.read_until(self.terminal, b"hello you\r\n")
        self.assertEqual(self.finish(process).returncode, 0)

    def test_ctrl_c_reaches_each_rank_once(self):
        process = self.start_on_terminal("run", "-n", 3, sys.executable, "-c", COUNT_INTERRUPTS)
        self.pids("0", "1", "2")
        os.write(self.terminal, b"\x03")
        self.read_until(self.terminal, 3 * b"once\r\n")
        self.assertEqual(self.finish(process).returncode, 0)

    def test_ctrl_z_and_fg_in_a_shell(self):
        job_control = ["sh", "-m", "-c", '"$@"; echo suspended; read line; fg', "sh"]
        script = shell("echo $$ > $r; [ $r = 0 ] || exec sleep 600; read word; echo got $word; read word")
        process = self.start_on_terminal("run", "-n", 2, *script, wrapper=job_control)
        ranks = self.pids("0", "1")
        os.write(self.terminal, b"\x1a")
        self.read_until(self.terminal, b"suspended")
        self.wait_until(lambda: {process_state(pid) for pid in ranks} == {"T"}, "the ranks have stopped")
        os.write(self.terminal, b"\nthis\n")
        self.read_until(self.terminal, b"got this")
        self.wait_until(lambda: process_state(ranks[1]) == "S", "rank 1 carries on")
        os.write(self.terminal, b"\x03")
        self.assertEqual(self.finish(process).returncode, 130)
        self.assert_gone(ranks)

    def test_another_rank_that_reads_the_terminal_is_named(self):
        process = self.start_on_terminal("run", "-n", 2, *shell("[ $r = 0 ] || read line < /dev/tty"))
        self.read_until(self.terminal, b"rank 1 is stopped because it used the terminal")
        os.write(self.terminal, b"\x03")
        self.assertEqual(self.finish(process).returncode, 130)
