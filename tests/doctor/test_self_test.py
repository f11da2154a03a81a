"""The self-test passes on a sound host, and fails, in time, with each planted fault."""

import re
import signal
from pathlib import Path

from doctor import PLAIN_MACHINE, DoctorTest, with_fault
from harness import process_state

FROZEN = r"rank 1 .*frozen"
CHECKED_CALLS = ["allreduce", "reduce_scatter", "broadcast", "allgather", "alltoall", "receive"]


class SelfTest(DoctorTest):
    def failing(self, fault, *flags):
        report = self.report(*flags, env=with_fault(fault), self_test=True, code=1)
        self.assertEqual([test["ok"] for test in report["self_tests"]], [False, False])
        return report

    def test_both_transports_are_really_used(self):
        for asked, ranks in ((1, 2), (5, 5)):
            shm, tcp = self.report("-n", asked, self_test=True)["self_tests"]
            for test, name in ((shm, "shm"), (tcp, "tcp")):
                self.assertEqual(
                    [test[key] for key in ("transport", "ok", "ranks", "calls")], [name, True, ranks, 13]
                )
                self.assertIn(f"over {name}", test["description"])
            self.assertIn("listening: 127.0.0.1:", tcp["description"])

    def test_the_text_says_so(self):
        ignoring_children = {"prepare": lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)}
        self.assertEqual(self.text(self_test=True, **ignoring_children).count("passed: 2 ranks"), 2)
        text = self.text(env=with_fault("does_nothing"), self_test=True, code=1)
        self.assertEqual((text.count("FAILED with 2 ranks"), text.count("passed")), (2, 0))

    def test_nothing_that_the_environment_names_is_touched(self):
        address = self.untouched_address()
        host, port = address.split(":")
        torchrun = {"TORCHELASTIC_RUN_ID": "x", "RANK": "1", "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2"}
        torchrun.update(MASTER_ADDR=host, MASTER_PORT=port, TORCHELASTIC_USE_AGENT_STORE="True")
        stores = [f"tcp://{address}", f"redis://{address}/job", f"file://{self.folder}/store"]
        by_hand = [{"HOCKET_RANK": "1", "HOCKET_SIZE": "2", "HOCKET_STORE": store} for store in stores]
        for env in [torchrun, *by_hand]:
            self.report(env=env, self_test=True)
        files = {"HOCKET_TRACE": "trace.json", "HOCKET_RECORDS": str(self.folder), "TMPDIR": str(self.folder)}
        self.report(env={**files, **with_fault("mismatch")}, self_test=True, code=1)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_one_wrong_bit_in_any_call(self):
        for call in CHECKED_CALLS:
            with self.subTest(call):
                report = self.failing(call)
                self.assert_advice(
                    report, "self_test_wrong", "error", rf"rank 1 got .* of an? {call},", "bug"
                )

    def test_a_rank_that_dies_or_makes_another_call(self):
        for fault, words in (
            ("crash", "rank 1 was killed by signal 9"),
            ("mismatch", "differs between ranks"),
        ):
            report = self.failing(fault, "-n", 3)
            self.assert_advice(report, "self_test_failed", "error", words, "dmesg")

    def test_a_system_that_refuses(self):
        for fault, words in (("no_memory", "Cannot allocate"), ("no_processes", "rank 0 could not start")):
            report = self.report(env=with_fault(fault), self_test=True, code=1)
            self.assert_advice(report, "self_test_refused", "error", words, "sandbox")
        self.assertEqual(report.advice("broken_library"), [])

    def test_frozen_ranks_meet_the_deadline(self):
        # Side by side, since both only wait.
        all_frozen = self.start("doctor", "--timeout", 0.3, env={**PLAIN_MACHINE, **with_fault("freeze_all")})
        # On a busy host a short deadline may come before the fault.
        for seconds in (0.5, 3, 15):
            report = self.failing("freeze", "--timeout", seconds, "-n", 3)
            if all(re.search(FROZEN, test["error"]) for test in report["self_tests"]):
                break
        self.assert_advice(report, "self_test_late", "error", FROZEN, "--timeout")
        self.assertEqual(self.finish(all_frozen).stdout.count("try a longer --timeout"), 2)

    def test_no_rank_outlives_the_command(self):
        doctor = self.start("doctor", env={**PLAIN_MACHINE, **with_fault("freeze_all")})
        children = Path(f"/proc/{doctor.pid}/task/{doctor.pid}/children")

        def frozen():
            return [pid for pid in children.read_text().split() if process_state(pid) == "T"]

        self.wait_until(lambda: len(frozen()) == 2, "both ranks have stopped")
        ranks = frozen()
        doctor.kill()
        self.wait_until(lambda: not any(map(process_state, ranks)), "the ranks are gone")
