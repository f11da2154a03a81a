"""Ranks find an address that works, or say which ones did not."""

import time

from harness import THREE_ROOTS, NetworkTest
from hosts import HOSTS, ip, ipv4, ipv6, number


class Families(NetworkTest):
    def plug_ipv6(self):
        for host in HOSTS:
            self.network.plug(host, "eth0", f"{ipv6(host)}/64")

    def test_ipv6_only(self):
        self.plug_ipv6()
        self.check_everything_works(settings=THREE_ROOTS)

    def test_ipv6_only_with_a_tcp_store(self):
        self.plug_ipv6()
        self.check_everything_works(settings={"HOCKET_STORE": f"tcp://[{ipv6('a')}]:29400"})

    def test_hosts_with_both_families_reach_one_with_only_ipv6(self):
        self.plug_ipv6()
        for host in "ab":
            ip(host, f"address add {ipv4(host)}/24 dev eth0")
        self.check_everything_works(settings=THREE_ROOTS)

    def test_two_hosts_that_reach_the_root_but_not_each_other(self):
        self.network.plug("a", "eth0", f"{ipv4('a')}/24")
        ip("a", f"address add {ipv6('a')}/64 dev eth0 nodad")
        self.network.plug("b", "eth0", f"{ipv4('b')}/24")
        self.network.plug("c", "eth0", f"{ipv6('c')}/64")
        outcomes = self.run_to_failure("abc")
        for outcome in outcomes:
            self.assertIn(outcome.culprit, (1, 2), outcomes)
            self.check_says(outcome, "rank 1", "rank 2", ipv4("b"), ipv6("c"), "HOCKET_INTERFACE")


class HostNames(NetworkTest):
    def as_on_debian(self, host):
        """A host's own name resolves to 127.0.1.1, and the others' to their addresses."""
        table = self.network.folder / f"hosts-{host}"
        if not table.exists():
            lines = [f"{'127.0.1.1' if other == host else ipv4(other)} node-{other}\n" for other in HOSTS]
            table.write_text("127.0.0.1 localhost\n" + "".join(lines))
        script = f"""hostname node-{host} && mount --bind {table} /etc/hosts &&
            getent hosts "$(hostname)" | grep -q '^127.0.1.1 ' && exec "$@" """
        return ["unshare", "--uts", "--mount", "sh", "-c", script, "sh"]

    def test_own_name_resolves_to_loopback(self):
        self.network.plug_all()
        self.check_everything_works(settings=THREE_ROOTS, wrapper=self.as_on_debian)

    def test_the_stores_name_resolves_to_loopback_where_it_is_served(self):
        self.network.plug_all()
        settings = {"HOCKET_STORE": "tcp://node-a:29400", **THREE_ROOTS}
        self.check_everything_works(settings=settings, wrapper=self.as_on_debian)


class MisleadingInterfaces(NetworkTest):
    """These are made before eth0, so that the kernel lists them first."""

    def add_dead_ends(self):
        for host in HOSTS:
            ip(host, "link add docker0 up type bridge", "address add 172.17.0.1/16 dev docker0")
            self.network.plug(host, "bmc0", "192.168.7.2/24", bridge=f"bmc-{host}")
            self.network.plug(host, "storage0", f"10.78.{number(host)}.1/24", bridge=f"storage-{host}")

    def add_black_hole(self):
        self.network.plug_all("fast0", subnet=9)
        for host in HOSTS:
            self.network.drop(host, "fast0")

    def check_works_long_before_the_timeout(self, settings):
        start = time.monotonic()
        self.check_everything_works(settings=settings)
        self.assertLess(time.monotonic() - start, 30)

    def test_addresses_that_every_host_has_or_none_can_reach(self):
        self.add_dead_ends()
        self.network.plug_all()
        self.check_works_long_before_the_timeout(THREE_ROOTS)

    def test_only_the_dead_ends_share_a_subnet(self):
        self.add_dead_ends()
        self.network.route_all()
        self.check_works_long_before_the_timeout(THREE_ROOTS)

    def test_a_shared_subnet_that_drops_everything(self):
        self.add_black_hole()
        self.network.plug_all()
        self.check_works_long_before_the_timeout(THREE_ROOTS)

    def test_a_firewall_between_two_hosts_is_reported_with_the_address(self):
        self.network.plug_all()
        self.network.drop("b", "eth0", sender=ipv4("c"))
        self.network.drop("c", "eth0", sender=ipv4("b"))
        outcomes = self.run_to_failure("abc")
        for outcome in outcomes:
            self.assertIn(outcome.culprit, (1, 2), outcomes)
            self.check_says(
                outcome, f"rank {outcome.culprit}", ipv4("abc"[outcome.culprit]), "HOCKET_INTERFACE"
            )


class ChosenInterface(NetworkTest):
    def setUp(self):
        super().setUp()
        self.network.plug_all("eth0", subnet=0)
        self.network.plug_all("eth1", subnet=1)

    def check_only_uses(self, used, unused, **options):
        for host in HOSTS:
            self.network.drop(host, unused)
        self.check_everything_works(**options)
        self.assertGreater(self.network.bytes_received(used), 100_000)
        self.assertEqual(sum(map(self.network.packets_dropped, HOSTS)), 0)

    def test_by_name(self):
        self.check_only_uses("eth1", "eth0", settings={"HOCKET_INTERFACE": "eth1", **THREE_ROOTS})

    def test_by_address(self):
        own_address = {host: {"HOCKET_INTERFACE": ipv4(host, 1)} for host in HOSTS}
        self.check_only_uses("eth1", "eth0", settings_on=own_address)

    def test_the_others_name_the_rank_whose_interface_is_wrong(self):
        *others, wrong = self.run_to_failure("abc", settings_on={"c": {"HOCKET_INTERFACE": "ib7"}})
        self.assertEqual(wrong.status, "ARGUMENT", wrong)
        self.check_says(wrong, "HOCKET_INTERFACE", "ib7")
        for outcome in others:
            self.check_says(outcome, "rank 2")
