"""HOCKET_TRACE."""

import fcntl
import json
import os
import resource
import time
from decimal import Decimal

from harness import AWKWARD, AWKWARD_IN_JSON, RecorderTest

TRACED = {"HOCKET_TRACE": "trace.json", "HOCKET_RECORDS": "off"}


class Trace(RecorderTest):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "trace.json"

    def load(self):
        with self.path.open() as stream:
            fcntl.lockf(stream, fcntl.LOCK_SH)
            return json.loads(stream.read() or "[]", parse_float=Decimal)

    def slices(self, rank):
        """The calls of one rank, each with its `end`, which is None if it has none."""
        events = self.load()
        names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
        slices, unfinished = [], {}
        for event in events:
            if event["ph"] in "Mi" or f", pid {rank.pid})" not in names[event["pid"]]:
                continue
            key = event["id2"]["local"] if event["ph"] in "be" else event["tid"]
            if event["ph"] in "eE":
                begun = unfinished.pop(key)
                begun.update(end=event["ts"], args=begun["args"] | event["args"])
                continue
            self.assertNotIn(key, unfinished)
            slices.append(event | {"end": event["ts"] + event["dur"] if event["ph"] == "X" else None})
            if event["ph"] != "X":
                unfinished[key] = slices[-1]
        return slices

    def check_one_time_axis(self, settings):
        before = time.time_ns()
        ranks = self.job(3, TRACED | settings)
        self.do(ranks, "barriers 200", f"allreduce 5 0 {AWKWARD}", "destroy")
        timelines = [self.slices(rank) for rank in ranks]
        for timeline in timelines:
            self.assertEqual([call["args"]["call"] for call in timeline], list(range(1, 202)))
            self.assertTrue(
                all(one["end"] <= next["ts"] for one, next in zip(timeline, timeline[1:], strict=False))
            )
        for calls in zip(*timelines, strict=True):
            self.assertLess(max(call["ts"] for call in calls), min(call["end"] for call in calls) + 1)
        self.assertNotIn("\\\\", self.path.read_text(), "Perfetto misreads a doubled backslash")
        last = timelines[0][-1]
        self.assertTrue(
            before < self.load()[0]["args"]["baseTimeNanoseconds"] + last["ts"] * 1000 < time.time_ns()
        )
        wanted = {"count": 5, "dtype": "f32", "op": "sum", "label": AWKWARD_IN_JSON}
        self.assertEqual((last["name"], last["args"] | wanted), ("allreduce", last["args"]))

    def test_all_ranks_share_one_time_axis(self):
        self.check_one_time_axis({})

    def test_all_ranks_share_one_time_axis_over_tcp(self):
        self.check_one_time_axis({"HOCKET_TRANSPORT": "tcp"})

    def test_calls_that_overlap_without_nesting(self):
        [rank] = self.job(1, TRACED)
        self.do(
            [rank], "split 0", "irecv 0 1", "use 1", "irecv 0 2", "irecv -1 3", "use 0", "send 0 1", "wait 0"
        )
        self.do([rank], "use 1", "send 0 2", "wait 1", "abort")
        self.do([rank], "wait 2", expect="ABORTED")
        first, second, third = [call for call in self.slices(rank) if call["name"] == "recv"]
        self.assertTrue(first["ts"] < second["ts"] < first["end"] < second["end"] < third["end"])
        self.assertEqual({call["ph"] for call in (first, second, third)}, {"b"})
        self.assertNotEqual(first["args"]["group"], second["args"]["group"])
        self.assertEqual((third["args"]["peer"], third["args"]["error"]), ("any", "ABORTED"))

    def test_a_killed_rank_leaves_the_call_that_it_hung_in(self):
        ranks = self.job(2, TRACED)
        self.do(ranks, "barrier")
        ranks[0].tell("recv 1 9")
        self.wait_until(lambda: len(self.slices(ranks[0])) == 2)
        ranks[0].process.kill()
        self.do(ranks[1:], "barrier", expect="PEER_LOST")
        self.assertEqual([(call["name"], call["end"]) for call in self.slices(ranks[0])][1], ("recv", None))
        self.assertEqual(self.slices(ranks[1])[-1]["args"]["error"], "PEER_LOST")

    def test_a_long_run_that_exits_without_destroy_loses_nothing(self):
        [rank] = self.job(1, TRACED)
        self.do([rank], "barriers 20000")
        self.assertEqual(rank.exit(), 0)
        self.assertEqual(
            [call["args"]["call"] for call in self.slices(rank) if call["end"]], [*range(1, 20001)]
        )

    def test_a_later_job_adds_to_the_trace_and_mends_half_a_line(self):
        self.path.touch()
        [first] = self.job(1, TRACED)
        self.do([first], "barriers 3", "destroy")
        whole = self.path.read_bytes()
        for cut, kept in ((0, 3), (1, 3), (2, 3), (3, 2), (30, 2)):
            self.path.write_bytes(whole[: len(whole) - cut])
            [later] = self.job(1, TRACED)
            self.do([later], "barrier", "destroy")
            self.assertEqual((len(self.slices(first)), len(self.slices(later))), (kept, 1))

    def test_other_files_are_refused_and_untouched(self):
        self.path.write_text('{"traceEvents": []}\n')
        os.mkfifo(self.folder / "pipe")
        for name, words in [
            ("trace.json", "holds something other than a trace"),
            ("pipe", "is not a regular file"),
            (".", "is not a regular file"),
            ("absent/trace.json", "cannot be opened: No such file"),
        ]:
            rank = self.rank(0, 1, {"HOCKET_TRACE": name})
            self.do([rank], "init", expect="SYSTEM" if "absent" in name else "ARGUMENT")
            self.assertIn(f"HOCKET_TRACE names {name}, which {words}", rank.log())
        self.assertEqual(self.path.read_text(), '{"traceEvents": []}\n')

    def test_running_out_of_room_ends_the_trace_and_not_the_job(self):
        [rank] = self.job(1, TRACED)
        self.do([rank], "barrier")
        self.wait_until(lambda: self.slices(rank))
        resource.prlimit(rank.pid, resource.RLIMIT_FSIZE, (5000, 5000))
        self.do([rank], "barriers 20000", "destroy")
        self.assertEqual(rank.log().count("tracing stops"), 1)
        self.assertEqual(len(self.slices(rank)), 1)

    def test_a_file_that_stays_locked_costs_calls_and_says_so(self):
        [rank] = self.job(1, TRACED)
        with self.path.open("a") as stream:
            fcntl.lockf(stream, fcntl.LOCK_EX)
            self.do([rank], "barriers 20000")
        self.do([rank], "destroy")
        self.assertIn("calls are left out", rank.log())
        [loss] = [event for event in self.load() if event["ph"] == "i"]
        self.assertEqual(loss["args"]["events"] + len(self.slices(rank)), 20000)
