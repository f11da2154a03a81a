"""Hosts a, b and c as network namespaces, cabled to bridges in a fourth, and the faults of their links."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HOSTS = "abc"
SWITCH = "switch"

# A closed port answers with a reset, after one round trip.
TIME_A_ROUND_TRIP = """
import errno, socket, sys, time
with socket.socket() as probe:
    probe.settimeout(10)
    start = time.monotonic()
    assert probe.connect_ex((sys.argv[1], 9)) == errno.ECONNREFUSED
    print(time.monotonic() - start)
"""


def inside(namespace, *command):
    return ["ip", "netns", "exec", namespace, *command]


def run(command, given=None):
    done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=60)
    if done.returncode != 0:
        raise RuntimeError(f"{command} with {given!r} failed: {done.stderr}")
    return done.stdout


def ip(namespace, *commands):
    return run(["ip", "-json", "-statistics", "-netns", namespace, "-batch", "-"], "\n".join(commands))


def number(host):
    return HOSTS.index(host) + 1


def ipv4(host, subnet=0):
    return f"10.77.{subnet}.{number(host)}"


def ipv6(host):
    return f"fd77::{number(host)}"


class Network:
    def __init__(self):
        if os.getpid() != 1:
            raise RuntimeError("these tests change interfaces and mounts: run them through isolate.py")
        self.folder = Path(tempfile.mkdtemp(dir="/run"))
        self.bridges = set()
        self.relays = []
        for namespace in (SWITCH, *HOSTS):
            run(["ip", "netns", "add", namespace])
            ip(namespace, "link set lo up")

    def close(self):
        for relay in reversed(self.relays):
            relay.kill()
            relay.communicate()
        run(["ip", "-all", "netns", "delete"])

    def plug(self, host, interface, address, bridge=None):
        """Interfaces of one name share a bridge, unless another is named."""
        bridge = bridge or f"to-{interface}"
        if bridge not in self.bridges:
            self.bridges.add(bridge)
            ip(SWITCH, f"link add {bridge} up type bridge mcast_snooping 0")
        cable = f"{host}-{interface}"
        ip(
            SWITCH,
            f"link add {cable} type veth peer name {interface} netns {host}",
            f"link set {cable} master {bridge} up",
        )
        at_once = " nodad" if ":" in address else ""
        ip(host, f"address add {address} dev {interface}{at_once}", f"link set {interface} up")
        self._await_carrier(host, interface)
        self._await_carrier(SWITCH, cable)

    def plug_all(self, interface="eth0", subnet=0):
        for host in HOSTS:
            self.plug(host, interface, f"{ipv4(host, subnet)}/24")

    def route_all(self):
        """Gives each host a subnet of its own, with the switch as the router."""
        run(inside(SWITCH, "sh", "-c", "echo 1 >/proc/sys/net/ipv4/ip_forward"))
        for host in HOSTS:
            gateway = f"10.77.{100 + number(host)}.254"
            self.plug(host, "eth0", f"{ipv4(host, 100 + number(host))}/24", bridge=f"to-{host}")
            ip(SWITCH, f"address add {gateway}/24 dev to-{host}")
            ip(host, f"route add default via {gateway}")

    def bytes_received(self, interface, hosts=HOSTS):
        return sum(self._link(host, interface)["stats64"]["rx"]["bytes"] for host in hosts)

    def drop(self, host, interface, percent=100, sender=None):
        """Drops arriving packets without a word to their sender."""
        chance = f"numgen random mod 100 < {percent}" if percent < 100 else ""
        source = f"ip saddr {sender}" if sender else ""
        rules = f"""table inet faults {{
            chain arriving {{
                type filter hook input priority 0
                iifname "{interface}" {source} meta l4proto tcp {chance} counter drop
            }}
        }}\n"""
        run(inside(host, "nft", "-f", "-"), rules)

    def reject(self, host):
        """A firewall that answers for the host, as if nothing listened there, and lets nothing out."""
        rules = """table inet wall {
            chain arriving {
                type filter hook input priority 0
                iifname "eth0" meta l4proto tcp reject
            }
            chain leaving {
                type filter hook output priority 0
                oifname "eth0" meta l4proto tcp reject
            }
        }\n"""
        run(inside(host, "nft", "-f", "-"), rules)

    def packets_dropped(self, host):
        entries = json.loads(run(inside(host, "nft", "--json", "list", "ruleset")))["nftables"]
        parts = [part for entry in entries if "rule" in entry for part in entry["rule"]["expr"]]
        return sum(part["counter"]["packets"] for part in parts if "counter" in part)

    def cut(self, host):
        """Takes the cable off the bridge: the host keeps its carrier, and nobody is told."""
        ip(SWITCH, f"link set {host}-eth0 nomaster")

    def mend(self, host):
        ip(SWITCH, f"link set {host}-eth0 master to-eth0")

    def await_no_connections(self, host):
        self._await(lambda: not run(inside(host, "ss", "-Ht", "state", "fin-wait-1")), f"{host}'s sockets")

    def delay(self, host, milliseconds, jitter):
        """Leads the cable through wirefilter, both ways. Unlike netem, that needs no kernel module."""
        near, far, hub = f"{host}-near", f"{host}-far", self.folder / f"{host}-hub"
        ip(
            SWITCH,
            f"tuntap add {near} mode tap",
            f"tuntap add {far} mode tap",
            f"link add {host}-detour up type bridge mcast_snooping 0",
            f"link set {host}-eth0 master {host}-detour",
            f"link set {near} master {host}-detour up",
            f"link set {far} master to-eth0 up",
        )
        self._start_relay("vde_switch", "--hub", "--tap", near, "--sock", hub)
        self._await(lambda: (hub / "ctl").exists(), "vde_switch")
        self._start_relay("wirefilter", "-v", f"{hub}:tap://{far}", "-d", f"{milliseconds}+{jitter}")
        self._await_carrier(SWITCH, near)
        self._await_carrier(SWITCH, far)

    def round_trip_milliseconds(self, host, peer):
        probe = inside(host, sys.executable, "-c", TIME_A_ROUND_TRIP, ipv4(peer))
        return 1000 * min(float(run(probe)) for _ in range(2))

    def _start_relay(self, *command):
        # Both programs end when their input does.
        relay = subprocess.Popen(inside(SWITCH, *command), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        self.relays.append(relay)

    def _link(self, namespace, interface):
        return json.loads(ip(namespace, f"link show {interface}"))[0]

    def _await_carrier(self, namespace, interface):
        self._await(lambda: self._link(namespace, interface)["operstate"] == "UP", interface)

    def _await(self, is_ready, what):
        deadline = time.monotonic() + 20
        while not is_ready():
            if time.monotonic() > deadline:
                raise RuntimeError(f"{what} did not come up")
            time.sleep(0.02)
