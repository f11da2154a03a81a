"""Networks, host names and cgroups, each in namespaces of its own. It runs under network/isolate.py."""

import os
import select
import socket
import subprocess

from doctor import SANITIZED, DoctorTest

LOOPBACK = "ip link set lo up;"
ETHERNET = """ip link add eth0 mtu 9000 type veth peer name far0; ip address add 10.1.0.2/24 dev eth0;
    ip link set eth0 up; ip link set far0 up;"""
NAMED = "hostname node7; mount --bind hosts /etc/hosts;"
NETWORK_ADVICE = ("loopback_down", "no_address", "loopback_interface", "host_name_is_loopback")


def inside(script, spaces=("--net", "--mount", "--uts")):
    return ["unshare", *spaces, "sh", "-ec", script + ' exec "$@"', "sh"]


class Network(DoctorTest):
    def test_a_sound_network_needs_no_advice(self):
        (self.folder / "hosts").write_text("127.0.0.1 localhost node77 # node7\n10.1.0.2\tnode7.lan NODE7\n")
        report = self.report(wrapper=inside(LOOPBACK + ETHERNET + NAMED), self_test=True)
        self.assertEqual([each for each in report["advice"] if each["id"] in NETWORK_ADVICE], [])
        self.assertRegex(report.fact("interfaces", "eth0")["detail"], r"^10.1.0.2/24, .*mtu 9000$")
        self.assertEqual(report.value("addresses", "between_hosts"), "10.1.0.2")
        self.assertEqual(report.value("system", "host_addresses"), "10.1.0.2")

    def test_loopback_is_down(self):
        report = self.report(wrapper=inside(ETHERNET), self_test=True, code=1)
        self.assertEqual(report.value("interfaces", "lo"), "down")
        self.assertIsNone(report.value("addresses", "within_host"))
        self.assertEqual([test["ok"] for test in report["self_tests"]], [True, False])
        self.assert_advice(report, "loopback_down", "warning", "cannot use TCP", "ip link set lo up")

    def test_a_firewall_drops_traffic_on_loopback(self):
        rules = (
            "nft 'add table inet t; add chain inet t c { type filter hook input priority 0; policy drop; }';"
        )
        report = self.report("--timeout", 0.5, wrapper=inside(LOOPBACK + rules), self_test=True, code=1)
        self.assertFalse(report["self_tests"][1]["ok"])
        self.assertIn("firewall", report["advice"][len(report.errors()) - 1]["remedy"])

    def test_no_address_for_other_hosts(self):
        report = self.report(wrapper=inside(LOOPBACK))
        self.assert_advice(report, "no_address", "note", "no address", "one host needs none")
        spread = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4", "SLURM_STEP_NUM_NODES": "2"}
        report = self.report(wrapper=inside(LOOPBACK), env=spread)
        self.assert_advice(report, "no_address", "warning", "no address", "bring an interface up")

    def test_the_chosen_interface_is_loopback(self):
        report = self.report(wrapper=inside(LOOPBACK + ETHERNET), env={"HOCKET_INTERFACE": "lo"})
        self.assert_advice(report, "loopback_interface", "note", "HOCKET_INTERFACE", "another interface")

    def test_the_host_name_is_loopback(self):
        (self.folder / "hosts").write_text("127.0.1.1 node7.lan node7\n::1 node7")
        report = self.report(wrapper=inside(LOOPBACK + ETHERNET + NAMED), self_test=True)
        self.assert_advice(report, "host_name_is_loopback", "note", "127.0.1.1 ::1", "hostname -i")

    def test_no_name_is_looked_up(self):
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        server = socket.socket(type=socket.SOCK_DGRAM)
        self.addCleanup(server.close)
        server.bind(("127.0.0.1", 53))
        (self.folder / "hosts").write_text("")
        (self.folder / "resolv").write_text("nameserver 127.0.0.1\noptions timeout:1 attempts:1\n")
        wrapper = inside(NAMED + "mount --bind resolv /etc/resolv.conf;", ("--mount", "--uts"))
        job = {"HOCKET_RANK": "1", "HOCKET_SIZE": "2", "HOCKET_STORE": "tcp://node0.test:29400"}
        self.report(wrapper=wrapper, env=job, self_test=True)
        self.assertEqual(select.select([server], [], [], 0)[0], [])
        # The server would have heard one.
        asker = subprocess.Popen([*wrapper, "getent", "hosts", "node0.test"], cwd=self.folder)
        self.addCleanup(asker.wait)
        self.addCleanup(asker.kill)
        self.assertTrue(select.select([server], [], [], 60)[0])


class Mounts(DoctorTest):
    def under(self, quota, memory, tasks):
        """A stand-in for the cgroup files, in the layouts of both versions."""
        files = {"cpu.max": f"{quota} 100000", "memory.max": memory, "pids.max": tasks}
        files.update({"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": 100000})
        files.update({"memory/memory.limit_in_bytes": memory, "pids/pids.max": tasks})
        for name, text in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(f"{text}\n")
        return self.report(wrapper=inside("mount --bind . /sys/fs/cgroup;", ["--mount"]))

    def test_a_quota_below_the_cpus(self):
        cpus = len(os.sched_getaffinity(0))
        report = self.under(cpus * 100000 - 50000, 2**30, 500)
        self.assertEqual(report.value("cpu", "cgroup_quota"), str(cpus - 1))
        self.assertEqual(
            [report.value("limits", f"cgroup_{x}") for x in ("memory", "tasks")], [str(2**30), "500"]
        )
        self.assert_advice(report, "cpu_quota", "warning", f"below {cpus} CPU.* run on {cpus};", "CPU limit")
        self.assertEqual(self.under(cpus * 100000, "max", "max").advice("cpu_quota"), [])

    def test_no_limits(self):
        report = self.under("max", 2**63 - 4096, "max")
        self.assertIsNone(report.value("cpu", "cgroup_quota"))
        self.assertEqual(
            [report.value("limits", f"cgroup_{x}") for x in ("memory", "tasks")], ["unlimited"] * 2
        )

    def test_a_folder_that_is_read_only(self):
        wrapper = inside("mkdir full; mount -t tmpfs -o ro none full;", ["--mount"])
        report = self.report(wrapper=wrapper, env={"HOCKET_RECORDS": "full/records"})
        self.assert_advice(report, "no_records", "warning", "Read-only file system", "HOCKET_RECORDS")

    if not SANITIZED:  # they need /proc

        def test_without_proc_and_sys(self):
            # The command finds its library through /proc, unless it is told where.
            library = os.path.dirname(self.report().value("versions", "library_file"))
            hidden = inside(LOOPBACK + "mount -t tmpfs none /sys; mount -t tmpfs none /proc;")
            report = self.report(wrapper=hidden, machine={}, env={"LD_LIBRARY_PATH": library}, self_test=True)
            self.assertNotIn("load", report["facts"]["system"])
