"""`hocket status` on jobs that are running."""

import resource
import signal

from harness import AWKWARD, AWKWARD_IN_JSON, RecorderTest, column


class Live(RecorderTest):
    def check_a_frozen_rank_that_is_behind(self, settings):
        ranks = self.job(3, settings)
        self.do(ranks, "barrier")
        ranks[2].process.send_signal(signal.SIGSTOP)
        for rank in ranks[:2]:
            rank.tell("allreduce 100 0 loss")
        states = ["in call", "in call", "idle"]
        [group] = self.live_when(
            lambda now: now[0]["ranks"][2]["behind"] and column(now[0], "state") == states
        )

        self.assertEqual(column(group, "pid"), [rank.pid for rank in ranks])
        self.assertEqual(column(group, "frozen"), [False, False, True])
        self.assertEqual(column(group, "behind"), [False, False, True])
        self.assertEqual(column(group, "last_started"), [2, 2, 1])
        self.assertEqual(column(group, "last_finished"), [1, 1, 1])
        self.assertTrue(0.5 <= max(column(group, "seconds")) < 100)
        wanted = {
            "name": "allreduce",
            "number": 2,
            "count": 100,
            "dtype": "f32",
            "op": "sum",
            "label": "loss",
        }
        self.assertLessEqual(wanted.items(), group["ranks"][0]["call"].items())

        rows = self.status(*self.only_ours()).stdout.splitlines()
        self.assertRegex(rows[0], rf"^job {group['job']}: 3 ranks, running at 20\S+Z$")
        self.assertRegex(rows[2], r'^  0 .* in call .*s +2: allreduce\(count 100, f32, sum, label "loss"\)$')
        self.assertRegex(rows[4], rf"^  2 .* {ranks[2].pid} +idle .* after 1: barrier\(\) +frozen, behind$")

        ranks[2].process.send_signal(signal.SIGCONT)
        self.do(ranks[2:], "allreduce 100 0 loss")
        self.expect(ranks[:2], "OK")
        [group] = self.groups(*self.only_ours())
        self.assertEqual(column(group, "state"), ["idle"] * 3)
        self.assertEqual(column(group, "behind"), [False] * 3)

    def test_a_frozen_rank_that_is_behind(self):
        self.check_a_frozen_rank_that_is_behind({})

    def test_a_frozen_rank_that_is_behind_over_tcp(self):
        self.check_a_frozen_rank_that_is_behind({"HOCKET_TRANSPORT": "tcp"})

    def test_jobs_are_found_unasked_until_they_are_destroyed(self):
        ranks = self.job(2, init="init 0 0 mine")
        [group] = self.groups(*self.only_ours())
        self.assertEqual((group["name"], group["made_by"], group["no_record"]), ("mine", "hocket_init", []))
        [found] = self.groups("--job", group["job"][:10].upper())
        self.assertEqual(column(found, "pid"), [rank.pid for rank in ranks])
        self.do(ranks[:1], "destroy")
        self.assertEqual(self.groups("--job", group["job"])[0]["no_record"], [0])
        self.do(ranks[1:], "destroy")
        self.assertEqual(self.groups("--job", group["job"]), [])
        self.assertEqual(self.status(*self.only_ours()).stdout, "No such process is in a job.\n")
        self.assertFalse(self.default_records.exists())

    def test_ranks_in_start_up_and_the_one_that_never_came(self):
        for secret in ("one job", "another"):
            for rank in (0, 2):
                self.rank(rank, 3, {"HOCKET_STORE": "", "HOCKET_SECRET": f"{self.folder} {secret}"}).tell(
                    "init"
                )
        groups = self.live_when(lambda now: sum(len(group["ranks"]) for group in now) == 4)
        self.assertEqual([(group["state"], group["no_record"]) for group in groups], [("starting", [1])] * 2)
        self.assertRegex(
            self.status(*self.only_ours()).stdout, r"\n  2 .* starting .* hocket_init\n  1 +no record\n"
        )

    def test_a_rank_that_waits_in_another_group(self):
        ranks = self.job(3)
        for rank, color in zip(ranks, (-1, 0, 0), strict=True):
            rank.tell(f"split {color}")
        self.expect(ranks, "OK")
        ranks[0].tell("barrier")
        ranks[1].tell("barrier")
        ranks[2].tell("use 1", "recv -1 7")
        whole, part = self.live_when(lambda now: now[0]["ranks"][2]["waits_in"])
        self.assertEqual(column(whole, "waits_in"), [None, None, part["group"]])
        self.assertEqual((part["job"], part["parent"]), (whole["job"], whole["group"]))
        self.assertEqual((column(part, "rank"), column(part, "job_rank")), ([0, 1], [1, 2]))
        table = self.status("--group", part["group"], *self.only_ours()).stdout
        self.assertIn(f"(hocket_split of {whole['group']} at call 1): 2 ranks", table)
        self.assertRegex(table, r"\n  1 +2 .* recv\(count 1, f32, from any rank, tag 7\)\n$")

    def test_survivors_keep_their_job_and_their_numbers_in_it(self):
        ranks = self.job(3, {"HOCKET_RECORDS": "off"})
        [before] = self.groups(*self.only_ours())
        ranks[0].process.kill()
        ranks[0].process.wait()
        self.do(ranks[1:], "barrier", expect="PEER_LOST")
        self.do(ranks[1:], "shrink", "destroy", "use 1", "barrier")
        [after] = self.groups(*self.only_ours())
        self.assertEqual((after["job"], after["made_by"]), (before["job"], "hocket_shrink"))
        self.assertEqual((column(after, "job_rank"), column(after, "last_finished")), ([1, 2], [1, 1]))

    def test_the_ring_keeps_the_last_calls_and_any_that_is_unfinished(self):
        ranks = self.job(1)
        self.do(ranks, "irecv 0 5", "barriers 1000")
        [rank] = self.groups("--calls", 500, *self.only_ours())[0]["ranks"]
        self.assertEqual((rank["state"], rank["call"]["tag"], rank["unfinished"]), ("in flight", 5, 1))
        self.assertEqual([call.get("number") for call in rank["calls"]], [None, *range(874, 1001)])
        listing = self.status("--calls", 2, *self.only_ours()).stdout.splitlines()
        self.assertRegex(listing[-2], r"Z +finished +0 ms +999: barrier\(\)$")
        self.assertRegex(listing[-3], "BEGAN")

    def test_the_awaited_call_shows_among_hundreds(self):
        ranks = self.job(1)
        self.do(ranks, *(f"irecv 0 {tag}" for tag in range(300)))
        ranks[0].tell("wait 250")
        [group] = self.live_when(lambda now: column(now[0], "state") == ["in call"])
        self.assertEqual((group["ranks"][0]["call"]["tag"], column(group, "unfinished")), (250, [300]))

    def test_a_busy_rank_is_never_read_torn(self):
        [rank] = self.job(1)
        rank.tell("spin")
        numbers = set()
        while len(numbers) < 5000:
            for call in self.groups("--calls", 128, f"--pid={rank.pid}")[0]["ranks"][0]["calls"]:
                count, letter = call["number"] % 63 + 1, chr(ord("a") + call["number"] % 26)
                self.assertEqual((call["count"], call["label"]), (count, letter * count))
                numbers.add(call["number"])

    def test_labels_and_names_stay_text(self):
        ranks = self.job(1, init=f"init 0 0 {AWKWARD}")
        self.do(ranks, f"barrier 0 0 {AWKWARD}")
        [group] = self.groups(*self.only_ours())
        self.assertEqual((group["name"], group["ranks"][0]["call"]["label"]), (AWKWARD_IN_JSON,) * 2)
        table = self.status("--calls", 1, *self.only_ours()).stdout
        self.assertIn(r'label "a\"b\\c\x1b[2J\x0d\xc2\x9b\xe2\x80\xaeé%s\xff")', table)
        self.assertTrue(table.replace("\n", "").isprintable())

    def test_a_forked_child_shows_nothing(self):
        [rank] = self.job(1)
        rank.tell("fork")
        child, _ = sorted([rank.answer(), rank.answer()])
        self.assertEqual(self.groups("--pid", child), [])
        self.assertEqual(len(self.groups("--pid", rank.pid)), 1)

    def test_saved_hosts_are_shown_as_one_job(self):
        ranks = self.job(2, {"HOCKET_TRANSPORT": "tcp"})
        self.do(ranks, "broadcast 3 1")
        names = [self.status("--pid", rank.pid, "--save", "saved").stdout.strip() for rank in ranks * 2]
        self.assertEqual(len(set(names)), 4)
        self.assertEqual((self.folder / names[0]).stat().st_mode & 0o777, 0o600)
        self.assertEqual(self.groups(names[0])[0]["no_record"], [1])
        [group] = self.groups("saved")
        self.assertEqual(
            [(call["name"], call["root"]) for call in column(group, "call")], [("broadcast", 1)] * 2
        )

    def test_a_file_size_limit_costs_only_the_live_view(self):
        ranks = self.job(1)
        resource.prlimit(ranks[0].pid, resource.RLIMIT_FSIZE, (1 << 23, 1 << 23))
        self.do(ranks, *["split 0"] * 140, "use 140", "barrier")
        self.assertEqual(len(self.groups(*self.only_ours())), 128)
        self.do(ranks, "abort")
        self.wait_until(lambda: "hocket status" in ranks[0].log())
        self.assertIn("failed", [group["state"] for group in self.groups(self.default_records, code=1)])

    def test_bad_usage(self):
        for arguments, words in [
            (["--pid", "2147483647"], "process 2147483647 does not exist"),
            (["--pid", "0"], "--pid takes a whole number"),
            (["--job", "xyz"], "--job takes an id"),
            (["--calls"], "--calls needs a value"),
            (["--save", "here", "--json"], "--save shows nothing"),
        ]:
            self.assertIn(words, self.status(*arguments, code=2).stderr)
