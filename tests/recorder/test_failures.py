"""The files that a failed job leaves, and the places where it cannot."""

import os
import re
import resource
import signal
import time

from harness import RecorderTest, column


class Contents(RecorderTest):
    def await_files(self, ranks, count=1):
        """A slow disk gets them after the call has returned."""
        self.wait_until(lambda: all(rank.log().count(" error: ") == count for rank in ranks))

    def failed_groups(self, ranks):
        """From the folder that the logs give."""
        self.await_files(ranks)
        folder = re.search(r"error: \w+; to see the last calls, run: hocket status (.+)", ranks[0].log())[1]
        return self.groups(folder, code=1)

    def check_a_mismatch(self, settings):
        ranks = self.job(3, settings)
        self.do(ranks, "barrier")
        for rank, count in zip(ranks, (100, 99, 100), strict=True):
            rank.tell(f"allreduce {count}")
        self.expect(ranks, "MISMATCH")
        [group] = self.failed_groups(ranks)
        self.assertEqual((group["state"], group["differing_call"]), ("failed", 2))
        self.assertEqual((group["failure"]["status"], group["failure"]["rank"]), ("MISMATCH", 1))
        self.assertIn(group["failure"]["message"], "".join(rank.log() for rank in ranks))
        self.assertEqual(column(group, "differs"), [False, True, False])
        self.assertEqual([call["count"] for call in column(group, "call")], [100, 99, 100])
        self.assertEqual(column(self.groups(*self.only_ours(), code=1)[0], "state"), ["failed"] * 3)
        table = self.status(self.default_records, code=1).stdout
        self.assertRegex(
            table, r"\n  1 .* failed .* 2: allreduce\(count 99, f32, sum\) +blamed, call 2 differs\n"
        )

    def test_a_mismatch(self):
        self.check_a_mismatch({})

    def test_a_mismatch_over_tcp(self):
        self.check_a_mismatch({"HOCKET_TRANSPORT": "tcp"})

    def test_a_killed_rank_leaves_no_record(self):
        ranks = self.job(3)
        ranks[1].process.kill()
        ranks[1].process.wait()  # until then, its neighbours could still save its records
        self.do(ranks[::2], "barrier", expect="PEER_LOST")
        self.assertEqual(self.failed_groups(ranks[::2])[0]["no_record"], [1])
        self.assertRegex(self.status(self.default_records, code=1).stdout, r"\n  1 +no record +blamed\n")

    def test_a_frozen_ranks_neighbours_save_its_records(self):
        ranks = self.job(2)
        self.do(ranks, "split 0 300", "use 1", "broadcast 4 0 weights")
        ranks[1].process.send_signal(signal.SIGSTOP)
        self.do(ranks[:1], "barrier", expect="TIMEOUT")
        whole, part = self.failed_groups(ranks[:1])
        self.assertEqual((whole["state"], whole["no_record"], part["state"]), ("running", [], "failed"))
        self.assertEqual(column(part, "frozen"), [False, True])
        self.assertEqual(column(part, "behind"), [False, True])
        self.assertEqual(part["ranks"][1]["call"]["label"], "weights")
        self.assertGreater(part["ranks"][0]["seconds"], 0.25)

    def test_a_rank_that_hears_of_it_only_at_destroy(self):
        ranks = self.job(2)
        self.do(ranks[:1], "abort")
        self.do(ranks[1:], "destroy")
        [group] = self.failed_groups(ranks)
        self.assertEqual((group["failure"]["status"], group["no_record"]), ("ABORTED", []))

    def test_an_ordinary_destroy_writes_nothing(self):
        ranks = self.job(2)
        self.do(ranks, "barrier", "irecv -1 0", "destroy")
        self.do(ranks, "wait 0", expect="ABORTED")
        self.assertFalse(self.default_records.exists())

    def test_files_are_private_and_hold_no_secret(self):
        ranks = self.job(2, {"HOCKET_SECRET": "open sesame"}, umask=0)
        self.do(ranks, "abort")
        self.await_files(ranks)
        paths = [self.default_records, *sorted(self.default_records.rglob("*"))]
        self.assertEqual([path.stat().st_mode & 0o777 for path in paths], [0o700, 0o700, 0o600, 0o600])
        self.assertFalse([path for path in paths[2:] if b"sesame" in path.read_bytes()])

    def test_files_are_bounded_in_size_and_number(self):
        ranks = self.job(1)
        self.do(ranks, *["split 0"] * 40, "use 3", "irecv 0 77")
        for part in range(40, 4, -1):
            self.do(ranks, f"use {part}", "barriers 200", "abort")
        self.await_files(ranks, 32)
        files = list(self.default_records.glob("*/*"))
        self.assertEqual((len(files), ranks[0].log().count("later ones leave no file")), (32, 1))
        for file in files[:4]:
            groups = self.groups(file, code=1)
            self.assertEqual(len(groups), 8)
            self.assertIn(["in flight"], [column(group, "state") for group in groups])


class Places(RecorderTest):
    def fail_alone(self, settings=None, before=lambda rank: None):
        """Returns the log of a rank that has failed and then ended well."""
        [rank] = self.job(1, settings)
        before(rank)
        self.do([rank], "barrier", "abort")
        self.do([rank], "barrier", expect="ABORTED")
        self.do([rank], "destroy")
        self.assertEqual(rank.exit(), 0)
        return rank.log()

    def test_off(self):
        self.assertNotIn("error:", self.fail_alone({"HOCKET_RECORDS": " Off "}))
        self.assertEqual([path.name for path in self.folder.iterdir() if path.name != "store"], ["log-0"])

    def test_a_chosen_folder_is_made_where_the_job_began(self):
        log = self.fail_alone({"HOCKET_RECORDS": "My/Records"}, lambda rank: self.do([rank], "chdir 0 0 /"))
        [file] = self.folder.glob("My/Records/job-*/rank-0-*.hocket")
        self.assertIn(f"hocket status {file.parent}\n", log)

    def test_the_log_gives_a_command_that_a_shell_takes(self):
        log = self.fail_alone({"HOCKET_RECORDS": "it's $HOME"})
        [job] = self.folder.glob("it's*/job-*")
        self.assertIn(f"hocket status '{self.folder}/it'\\''s $HOME/{job.name}'\n", log)

    def test_a_default_folder_that_is_not_ours_is_left_alone(self):
        elsewhere = self.folder / "elsewhere"
        elsewhere.mkdir()
        self.default_records.symlink_to(elsewhere)
        self.assertIn("cannot save the last calls", self.fail_alone())
        self.default_records.unlink()
        self.default_records.mkdir()
        self.default_records.chmod(0o777)
        self.assertIn("others own it or may write to it", self.fail_alone())
        self.assertEqual([*elsewhere.iterdir(), *self.default_records.iterdir()], [])

    def test_planted_links_are_not_followed(self):
        victim = self.folder / "victims" / "notes"
        victim.parent.mkdir()
        victim.write_text("precious")
        self.default_records.mkdir(mode=0o700)

        def plant_folder(rank):
            [group] = self.groups("--pid", rank.pid)
            (self.default_records / f"job-{group['job']}").symlink_to(victim.parent)

        def plant_file(rank):
            [group] = self.groups("--pid", rank.pid)
            (job := self.default_records / f"job-{group['job']}").mkdir()
            (job / f"rank-0-{group['group']}.hocket").symlink_to(victim)

        self.assertIn("cannot save the last calls", self.fail_alone(before=plant_folder))
        self.assertIn("File exists", self.fail_alone(before=plant_file))
        self.assertEqual((list(victim.parent.iterdir()), victim.read_text()), ([victim], "precious"))

    def test_a_folder_that_cannot_be_made(self):
        (self.folder / "file").touch()
        self.assertIn("Not a directory", self.fail_alone({"HOCKET_RECORDS": "file/records"}))

    def test_a_write_that_runs_out_of_room_leaves_no_half_file(self):
        log = self.fail_alone(
            before=lambda rank: resource.prlimit(rank.pid, resource.RLIMIT_FSIZE, (999, 999))
        )
        self.assertIn("File too large", log)
        self.assertEqual(list(self.default_records.glob("*/*")), [])

    def test_a_disk_that_never_answers(self):
        preload = {"LD_PRELOAD": os.environ["TEST_STUCK_DISK"], "ASAN_OPTIONS": "verify_asan_link_order=0"}
        self.assertIn("still being written", self.fail_alone(preload))

    def make_old_jobs(self, top):
        top.mkdir(mode=0o700)
        for age in range(60):
            (job := top / f"job-{age:012}").mkdir()
            (job / "rank-0-0.hocket").touch()
            if age == 59:
                (job / "notes.txt").touch()
            os.utime(job, (time.time() - 3600 * (age + 1),) * 2)

    def test_only_the_default_folder_is_pruned(self):
        self.make_old_jobs(self.default_records)
        self.make_old_jobs(self.folder / "chosen")
        self.fail_alone({"HOCKET_RECORDS": "chosen"})
        self.assertEqual(len(list(self.folder.glob("chosen/*/*.hocket"))), 61)
        self.fail_alone()
        kept = sorted(int(file.parent.name[4:]) for file in self.default_records.glob("*/rank-0-0.hocket"))
        self.assertEqual(kept, list(range(49)))
        self.assertEqual(len(list(self.default_records.iterdir())), 51)
        self.assertTrue((self.default_records / "job-000000000059/notes.txt").exists())

    def test_recent_jobs_are_never_pruned(self):
        self.make_old_jobs(self.default_records)
        for job in self.default_records.iterdir():
            os.utime(job)
        self.fail_alone()
        self.assertEqual(len(list(self.default_records.glob("*/*.hocket"))), 61)
