"""Ranks that cannot reach rank 0 have nobody to tell them why, so each must find the cause itself."""

from harness import INTERLEAVED, NetworkTest
from hosts import ipv4, ipv6


class UnreachableRoot(NetworkTest):
    def test_no_family_in_common_names_both_ranks_and_addresses(self):
        self.network.plug("a", "eth0", f"{ipv4('a')}/24")
        self.network.plug("b", "eth0", f"{ipv6('b')}/64")
        root, other = self.run_to_failure("ab")
        self.check_says(root, "rank 1", ipv4("a"), "HOCKET_INTERFACE")
        self.check_says(other, "rank 0", "rank 1", ipv4("a"), ipv6("b"), "HOCKET_INTERFACE")

    def test_a_chosen_interface_that_drops_everything_is_named_and_not_swapped(self):
        self.network.plug_all("fast0", subnet=9)
        self.network.plug_all()
        self.network.drop("a", "fast0")
        # Rank 0 gives up first, as it does whenever it started first.
        later = {"b": {"HOCKET_TIMEOUT": "3"}}
        outcomes = self.run_to_failure("ab", {"HOCKET_INTERFACE": "fast0"}, settings_on=later)
        self.assertGreater(self.network.packets_dropped("a"), 0)
        for outcome in outcomes:
            self.check_says(outcome, "rank 0", ipv4("a", 9), "HOCKET_INTERFACE")

    def test_an_unknown_interface_is_refused_on_every_rank_with_the_real_ones(self):
        self.network.plug_all("eth0", subnet=0)
        self.network.plug_all("eth1", subnet=1)
        for outcome in self.run_to_failure(INTERLEAVED, {"HOCKET_INTERFACE": "ib7"}):
            self.assertEqual(outcome.status, "ARGUMENT", outcome)
            self.check_says(outcome, "HOCKET_INTERFACE", "ib7", "eth0", "eth1")
