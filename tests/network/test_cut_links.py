"""A host that drops off the network in mid-run, with no reset to say so."""

import time

from harness import BLOCKED, INTERLEAVED, PROMPT_SECONDS, NetworkTest

TIMEOUT = 3


class CutLinks(NetworkTest):
    def check_each_side_blames_the_other(self, placement, lost):
        self.network.plug_all()
        ranks = self.start(placement, ["loop", 100_000], {"HOCKET_TIMEOUT": str(TIMEOUT)})
        self.await_running(ranks)
        self.network.cut(lost)
        start = time.monotonic()
        outcomes = self.finish(ranks)
        self.assertLess(time.monotonic() - start, TIMEOUT + PROMPT_SECONDS, outcomes)
        for host, outcome in zip(placement, outcomes):
            self.assertIn(outcome.status, ("TIMEOUT", "PEER_LOST"), outcome)
            beyond = [rank for rank, other in enumerate(placement) if (other == lost) != (host == lost)]
            self.assertIn(outcome.culprit, beyond, outcomes)
            self.check_says(outcome, f"rank {outcome.culprit}", "allreduce", "is cut off")
            self.assertRegex(outcome.error, r"link to it at 10\.[\d.]+:\d+.* from rank \d at 10\.[\d.]+:\d+")

    def test_a_host_with_one_rank(self):
        self.check_each_side_blames_the_other(BLOCKED, "c")

    def test_the_host_of_rank_0(self):
        self.check_each_side_blames_the_other(INTERLEAVED, "a")
