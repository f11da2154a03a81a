"""Every collective across three hosts with 3, 2 and 1 ranks."""

from harness import BLOCKED, INTERLEAVED, THREE_ROOTS, NetworkTest
from hosts import HOSTS, ipv4

LONGEST = 700_000


class Collectives(NetworkTest):
    def check_across_hosts(self, placement, settings=None):
        self.network.plug_all()
        self.check_everything_works(placement, settings, LONGEST)
        for host in HOSTS:
            self.assertGreater(self.network.bytes_received("eth0", host), LONGEST)
        self.assertLess(self.network.bytes_received("lo"), LONGEST, "ranks of one host must share memory")

    def test_blocked_with_one_root(self):
        self.check_across_hosts(BLOCKED)

    def test_blocked_with_three_roots(self):
        self.check_across_hosts(BLOCKED, THREE_ROOTS)

    def test_interleaved_with_one_root(self):
        self.check_across_hosts(INTERLEAVED)

    def test_interleaved_with_three_roots(self):
        self.check_across_hosts(INTERLEAVED, THREE_ROOTS)

    def test_ranks_meet_through_a_tcp_store(self):
        self.check_across_hosts(INTERLEAVED, {"HOCKET_STORE": f"tcp://{ipv4('a')}:29400", **THREE_ROOTS})

    def test_one_host_id_does_not_join_namespaces(self):
        self.check_across_hosts(INTERLEAVED, {"HOCKET_HOST_ID": "the same everywhere"})

    def test_tcp_alone_is_used_within_a_host_too(self):
        self.network.plug_all()
        self.check_everything_works(BLOCKED, {"HOCKET_TRANSPORT": "tcp"}, LONGEST)
        self.assertGreater(self.network.bytes_received("lo"), LONGEST)

    def test_shared_memory_alone_is_refused(self):
        self.network.plug_all()
        for outcome in self.run_to_failure(BLOCKED, {"HOCKET_TRANSPORT": "shm"}, timeout=20):
            self.assertEqual(outcome.status, "UNSUPPORTED", outcome)
            self.check_says(outcome, "HOCKET_TRANSPORT")
