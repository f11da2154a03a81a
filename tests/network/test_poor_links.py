"""Every collective across three hosts with 3, 2 and 1 ranks, over links that are slow or lose packets."""

from harness import BLOCKED, INTERLEAVED, THREE_ROOTS, NetworkTest
from hosts import HOSTS

LONGEST = 200_000
DELAYS = {"b": 3, "c": 8}
JITTER = 2
LOSS_PERCENT = 2


class Layouts:
    def test_blocked_with_one_root(self):
        self.check(BLOCKED, {})

    def test_blocked_with_three_roots(self):
        self.check(BLOCKED, THREE_ROOTS)

    def test_interleaved_with_one_root(self):
        self.check(INTERLEAVED, {})

    def test_interleaved_with_three_roots(self):
        self.check(INTERLEAVED, THREE_ROOTS)


class Delay(Layouts, NetworkTest):
    def check(self, placement, settings):
        self.network.plug_all()
        for host, milliseconds in DELAYS.items():
            self.network.delay(host, milliseconds, JITTER)
            least = 2 * (milliseconds - JITTER)
            self.assertGreater(self.network.round_trip_milliseconds("a", host), least)
        self.check_everything_works(placement, settings, LONGEST)


class Loss(Layouts, NetworkTest):
    def check(self, placement, settings):
        self.network.plug_all()
        for host in HOSTS:
            self.network.drop(host, "eth0", LOSS_PERCENT)
        self.check_everything_works(placement, settings, LONGEST)
        self.assertGreater(sum(map(self.network.packets_dropped, HOSTS)), 0)
