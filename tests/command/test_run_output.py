"""How `hocket run` merges what the ranks print."""

import os
import random
import subprocess
import sys
from collections import Counter

from harness import CommandTest, process_state, shell


def python(script):
    return [sys.executable, "-S", "-c", "import os, sys\nr = os.environ['HOCKET_RANK'].encode()\n" + script]


class Lines(CommandTest):
    def test_lines_written_in_pieces_stay_whole_and_on_their_stream(self):
        script = "for piece in 300 * (r, b'-', r, b'\\n'): os.write(1, piece); os.write(2, 2 * piece)"
        result = self.hocket("run", "-n", 4, *python(script))
        self.assertEqual(Counter(result.stdout.split()), {f"{r}-{r}": 300 for r in range(4)})
        self.assertEqual(Counter(result.stderr.split()), {f"{r}{r}--{r}{r}": 300 for r in range(4)})

    def test_a_pause_in_mid_line_breaks_nothing(self):
        result = self.hocket("run", "-n", 3, *shell("printf begin$r; sleep 0.$((4 - r)); echo end$r"))
        self.assertEqual(sorted(result.stdout.splitlines()), [f"begin{r}end{r}" for r in range(3)])

    def test_the_tail_of_a_full_buffer_waits_for_its_end(self):
        script = """
            if [ $r = 0 ]; then printf %05000d 0 > text; cat text; touch flushed; await seen; echo
            else await flushed; sleep 0.2; echo other; fi"""
        process = self.start("run", "-n", 2, *shell(script))
        self.assertEqual(self.read_until(process.stdout.fileno(), b"other\n"), b"other\n")
        (self.folder / "seen").touch()
        self.assertEqual(self.finish(process).stdout, 5000 * "0" + "\n")

    def test_lines_longer_than_any_buffer(self):
        script = "for _ in range(2): sys.stdout.buffer.write(r * 9_000_000 + b'\\n')"
        lines = self.hocket("run", "-n", 3, *python(script), decode=False).stdout.splitlines()
        shapes = sorted((line[:1], line.count(line[:1]), len(line)) for line in lines)
        self.assertEqual(
            shapes, [(digit, 9_000_000, 9_000_000) for digit in (b"0", b"1", b"2") for _ in "12"]
        )

    def test_last_lines_with_no_newline_are_kept_apart(self):
        result = self.hocket("run", "-n", 3, *shell("printf last$r"))
        self.assertEqual(sorted(result.stdout.split("\n")), ["last0", "last1", "last2"])

    def test_binary_data_from_one_rank_is_unchanged(self):
        data = random.Random(1).randbytes(1_000_000) + b"\0\r"
        (self.folder / "data").write_bytes(data)
        result = self.hocket("run", "-n", 3, *shell("[ $r != 1 ] || cat data"), decode=False)
        self.assertTrue(result.stdout == data)

    def test_prefix(self):
        script = r"[ $r = 0 ] || printf 'one\n\ncrlf\r\n10%%\r20%%\nlast'; echo oops >&2"
        result = self.hocket("run", "-n", 2, "--prefix", *shell(script))
        self.assertEqual(result.stdout, "[1] one\n[1] \n[1] crlf\r\n[1] 10%\r[1] 20%\n[1] last")
        self.assertEqual(sorted(result.stderr.splitlines()), ["[0] oops", "[1] oops"])

    def test_streams_that_share_a_file_keep_their_order(self):
        script = shell("for i in $(seq 200); do echo $i >&$((1 + i % 2)); done")
        result = self.hocket("run", "-n", 1, *script, stderr=subprocess.STDOUT)
        self.assertEqual(result.stdout.split(), [str(i) for i in range(1, 201)])

    def test_a_prompt_shows_before_its_answer(self):
        script = shell("[ $r = 1 ] || { printf 'name? '; read name; echo hello $name; }")
        process = self.start("run", "-n", 2, *script, stdin=subprocess.PIPE)
        self.read_until(process.stdout.fileno(), b"name? ")
        self.assertEqual(self.finish(process, b"you\n").stdout, "hello you\n")

    def test_a_line_that_never_ends_does_not_silence_the_others(self):
        for unfinished in (
            r"while [ ! -e seen ]; do printf '\r50%%'; sleep 0.02; done",
            "printf 50%%; await seen",
        ):
            with self.subTest(unfinished):
                script = f"if [ $r = 0 ]; then {unfinished}; rm shown seen; else await shown; echo news; fi"
                process = self.start("run", "-n", 2, *shell(script))
                seen = self.read_until(process.stdout.fileno(), b"50%")
                (self.folder / "shown").touch()
                seen += self.read_until(process.stdout.fileno(), b"news\n")
                (self.folder / "seen").touch()
                self.assertIn(b"50%\nnews\n", seen)
                self.assertEqual(self.finish(process).returncode, 0)


class Readers(CommandTest):
    def test_a_reader_that_leaves_ends_the_job_quietly(self):
        process = self.start("run", "-n", 3, "yes")
        self.read_until(process.stdout.fileno(), b"y\n")
        process.stdout.close()
        result = self.finish(process)
        self.assertEqual((result.returncode, result.stderr), (141, ""))

    def test_a_late_reader_gets_everything(self):
        for blocking in (True, False):
            with self.subTest(blocking=blocking):
                names = [f"{blocking}{rank}" for rank in range(4)]
                script = shell(f"seq 10000; echo $$ > {blocking}$r")
                process = self.start(
                    "run", "-n", 4, *script, prepare=lambda on=blocking: os.set_blocking(1, on)
                )
                self.pids(*names)
                result = self.finish(process)
                self.assertEqual(result.returncode, 0)
                self.assertEqual(Counter(result.stdout.split()), {str(i): 4 for i in range(1, 10001)})

    def test_a_stuck_reader_holds_up_neither_stderr_nor_the_teardown(self):
        script = "if [ $r = 0 ]; then echo $$ > writer; exec yes; fi; await writer; sleep 0.1; exit 3"
        process = self.start("run", "-n", 2, *shell(script))
        self.read_until(process.stderr.fileno(), b"exited with code 3\n")
        [writer] = self.pids("writer")
        self.wait_until(lambda: not process_state(writer), "the writer has ended")
        process.terminate()
        self.wait_until(lambda: process.poll() is not None, "the launcher has ended")
        self.assertEqual(process.returncode, 3)

    def test_a_full_disk_is_reported_and_the_job_still_runs(self):
        with open("/dev/full", "w") as full:
            result = self.hocket("run", "-n", 2, *shell("seq 100000 && touch $r"), stdout=full, code=1)
        self.assertEqual(result.stderr, "hocket: cannot write the output: No space left on device\n")
        self.assertEqual(sorted(os.listdir(self.folder)), ["0", "1"])
