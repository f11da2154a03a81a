"""Which cores `hocket run` gives to each rank."""

import os

from harness import CommandTest, shell

TWO_SOCKETS = "package:2 core:4 pu:2"
PLACEMENTS = [
    (TWO_SOCKETS, ["0-15"]),
    (TWO_SOCKETS, ["0-7", "8-15"]),
    (TWO_SOCKETS, ["0-3", "4-7", "8-11"]),
    (TWO_SOCKETS, ["0-1", "2-3", "4-5", "8-9", "10-11"]),
    (TWO_SOCKETS, [f"{cpu}-{cpu + 1}" for cpu in range(0, 16, 2)]),
    # Five cores each would put rank 1 on both sockets.
    ("package:2 core:8 pu:1", ["0-3", "4-7", "8-11"]),
    ("package:4 core:2 pu:1", ["0-3", "4-7"]),
    ("package:4 core:2 pu:1", ["0-1", "2-3", "4-5"]),
    ("package:3 core:2 pu:1", ["0-1", "2-3"]),
    # Linux numbers all first threads before their siblings.
    ("package:2 core:2 pu:2(indexes=0,4,1,5,2,6,3,7)", ["0-1,4-5", "2-3,6-7"]),
    ("pu:4", ["0-1", "2-3"]),
    ("package:2 core:128 pu:1", [str(cpu) for cpu in range(256)]),
]
PRINT_AFFINITY = shell("echo rank $r: cpus $(grep Cpus_allowed_list /proc/self/status | cut -f2)")


class Placement(CommandTest):
    def show(self, ranks, *flags, **options):
        return self.hocket("run", "-n", ranks, "--show-placement", *flags, **options).stdout.splitlines()

    def bound_cpus(self, ranks, *flags, **options):
        lines = self.hocket("run", "-n", ranks, *flags, *PRINT_AFFINITY, **options).stdout.splitlines()
        return [line.split()[-1] for line in sorted(lines)]

    def test_synthetic_topologies(self):
        for topology, cpus in PLACEMENTS:
            with self.subTest(topology, ranks=len(cpus)):
                shown = self.show(len(cpus), env={"HWLOC_SYNTHETIC": topology})
                self.assertEqual(shown, [f"rank {rank}: cpus {each}" for rank, each in enumerate(cpus)])

    def test_siblings_do_not_count_as_cores(self):
        shown = self.show(9, env={"HWLOC_SYNTHETIC": TWO_SOCKETS})
        self.assertEqual(shown, ["no binding: 9 ranks, but only 8 cores"])

    def test_ranks_run_where_shown_unless_binding_is_off(self):
        shown = self.show(2)
        if shown[0].startswith("no binding"):
            self.skipTest("needs two cores")
        self.assertEqual(self.bound_cpus(2), [line.split()[-1] for line in shown])
        self.assertEqual(self.bound_cpus(2, "--no-bind"), 2 * self.bound_cpus(1))
        self.assertEqual(self.show(2, "--no-bind"), ["no binding: it is turned off"])

    def test_the_inherited_affinity_is_respected(self):
        cpu = max(os.sched_getaffinity(0))
        pinned = {"prepare": lambda: os.sched_setaffinity(0, {cpu})}
        self.assertEqual(self.show(1, **pinned), [f"rank 0: cpus {cpu}"])
        self.assertEqual(self.show(2, **pinned), ["no binding: 2 ranks, but only 1 core"])
        self.assertEqual(self.bound_cpus(2, **pinned), [str(cpu), str(cpu)])
