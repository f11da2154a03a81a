"""The tests that UCC and each MPI must pass alike. A subclass says how ranks are launched."""

import os
import unittest

from harness import EXAMPLE as RANK

CONFORMANCE = os.environ["TEST_CONFORMANCE"]
SLOW = os.environ["TEST_SLOW"] == "1"
slow = unittest.skipUnless(SLOW, "needs -DHOCKET_SLOW_TESTS=ON")
thorough = unittest.skipUnless(os.environ.get("TEST_THOROUGH"), "needs TEST_THOROUGH=1")


def done(*ranks):
    return [f"rank {rank}: done" for rank in ranks]


class Scenes:
    def play(self, ranks, *scenes, **options):
        return self.assert_prints(done(*range(ranks)), self.launch(ranks, RANK, *scenes, **options))

    def assert_survivors_finish(self, *scenes, **options):
        said = self.launch(3, RANK, *scenes, surviving=True, **options).communicate(timeout=120)[0]
        self.assertEqual(
            sorted(line for line in said.splitlines() if line.startswith("rank")), done(0, 1), said
        )

    def assert_conforms(self, ranks, **options):
        job = self.launch(
            ranks, CONFORMANCE, "host", CONFORMANCE_RANKS=str(ranks), HOCKET_TIMEOUT="60", **options
        )
        said = job.communicate(timeout=300)[0]
        self.assertEqual(job.returncode, 0, said)

    def test_conformance(self):
        self.assert_conforms(3)

    @thorough
    def test_thoroughly(self):
        for ranks in (1, 2, 5):
            self.assert_conforms(ranks)
        self.assert_conforms(4, spread=True)
        self.play(5, "every_pair", "some_ranks_in_place")

    def test_data(self):
        scenes = [
            "every_pair",
            "no_signal_handlers",
            "parts_cost_no_descriptors",
            "threads",
            "starts_at_once",
            "mixed_back_ends",
        ]
        self.play(2, *scenes, "some_ranks_in_place", TEST_OTHER_BACKEND=self.other_backend)

    def test_across_hosts(self):
        self.play(4, "first_calls_only_send", "some_ranks_in_place", spread=True, HOCKET_TIMEOUT="60")

    def test_faults_that_all_outlive(self):
        self.play(3, "differs", "skips", "takes_the_opposite_order", "freezes_inside")

    @slow
    def test_a_host_is_cut_off(self):
        self.play(4, "is_cut_off", spread=True, HOCKET_TIMEOUT="60", UCX_TLS="tcp,self")

    def test_a_death_inside_the_vendor_and_a_shrink(self):
        self.assert_survivors_finish("dies_inside", "shrink")

    def test_an_exit_without_destroy(self):
        self.assert_survivors_finish("exits_without_destroying")
