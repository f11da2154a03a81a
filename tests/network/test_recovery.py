"""hocket_shrink when hosts die, freeze or are split apart: there is one job afterwards, never two."""

import signal

from harness import BLOCKED, INTERLEAVED, NetworkTest
from hosts import inside, run


class Recovery(NetworkTest):
    def start_looping(self, placement, timeout=2, transport="auto", **options):
        self.network.plug_all()
        settings = {"HOCKET_TIMEOUT": str(timeout), "HOCKET_TRANSPORT": transport}
        ranks = self.start(placement, ["shrink", 1_000_000], settings, **options)
        self.await_running(ranks)
        return ranks

    def check_survivors(self, outcomes, survivors):
        for rank, outcome in outcomes.items():
            if rank in survivors:
                self.assertEqual(outcome, ("OK", -1, " ".join(map(str, survivors))), outcomes)
            else:
                self.assertEqual(outcome.status, "ABORTED", outcomes)

    def test_the_larger_side_of_a_partition_goes_on(self):
        ranks = self.start_looping("baacac")
        self.network.cut("b")
        self.check_survivors(dict(enumerate(self.finish(ranks))), [1, 2, 3, 4, 5])

    def test_neither_of_two_halves_goes_on(self):
        ranks = self.start_looping(INTERLEAVED)
        self.network.cut("a")
        self.check_survivors(dict(enumerate(self.finish(ranks))), [])

    def test_a_firewall_that_refuses_connections_makes_nobody_look_dead(self):
        ranks = self.start_looping(BLOCKED)
        self.network.reject("b")
        self.check_survivors(dict(enumerate(self.finish(ranks))), [0, 1, 2, 5])

    def test_a_whole_host_dies_with_rank_0(self):
        ranks = self.start_looping(BLOCKED, timeout="never")
        for process in ranks[:3]:
            process.kill()
        self.check_survivors(dict(zip([3, 4, 5], self.finish(ranks[3:]))), [3, 4, 5])

    def test_a_rank_that_wakes_after_the_job_has_ended(self):
        ranks = self.start_looping(BLOCKED)
        ranks[5].send_signal(signal.SIGSTOP)
        outcomes = self.finish(ranks[:5])
        ranks[5].send_signal(signal.SIGCONT)
        outcomes += self.finish(ranks[5:])
        self.check_survivors(dict(enumerate(outcomes)), [0, 1, 2, 3, 4])
        self.check_says(outcomes[5], "was left out")

    def test_a_host_that_comes_back_does_not_take_resets_for_deaths(self):
        ranks = self.start_looping(
            "baa", timeout=1, settings_on={"b": {"HOCKET_TIMEOUT": "9"}}, transport="tcp"
        )
        # The survivors' host stops trying to deliver their verdict in seconds rather than minutes.
        run(inside("a", "tee", "/proc/sys/net/ipv4/tcp_orphan_retries"), "1")
        self.network.cut("b")
        outcomes = self.finish(ranks[1:])
        self.network.await_no_connections("a")
        self.network.mend("b")
        self.check_survivors(dict(enumerate(self.finish(ranks[:1]) + outcomes)), [1, 2])
