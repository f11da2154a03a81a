"""The topology matrix, cell by cell."""

import re
from pathlib import Path

from doctor import DoctorTest, with_fault
from machines import AMD, COPROCESSOR, INTEL, NET, NVIDIA, Machine

# Each row is its name, its cells, its CPUs and its NUMA nodes.
SYNTHETIC = {
    "package:2 [numa] l3:2 core:2 pu:2": """
        rank0 X    NODE SYS  SYS  0-3   0
        rank1 NODE X    SYS  SYS  4-7   0
        rank2 SYS  SYS  X    NODE 8-11  1
        rank3 SYS  SYS  NODE X    12-15 1""",
    "package:1 [numa] l3:2 core:2 pu:1": """
        rank0 X    L3   NODE NODE 0 0
        rank1 L3   X    NODE NODE 1 0
        rank2 NODE NODE X    L3   2 0
        rank3 NODE NODE L3   X    3 0""",
    # Sub-NUMA clustering, under one cache.
    "package:2 l3:1 group:2 [numa] core:2 pu:1": """
        rank0 X    SOCK SYS  SYS  0-1 0
        rank1 SOCK X    SYS  SYS  2-3 1
        rank2 SYS  SYS  X    SOCK 4-5 2
        rank3 SYS  SYS  SOCK X    6-7 3""",
    # Two kinds of memory in each socket.
    "package:2 [numa] [numa] core:2 pu:1": """
        rank0 X    NODE SYS 0 0-1
        rank1 NODE X    SYS 1 0-1
        rank2 SYS  SYS  X   2 2-3""",
    "package:2 [numa] core:2 pu:2(indexes=0,4,1,5,2,6,3,7)": """
        rank0 X   SYS 0-1,4-5 0
        rank1 SYS X   2-3,6-7 1""",
    "package:2 [numa] core:2 pu:1": "rank0 X 0-3 0-1",
    # Too few cores to bind.
    "package:2 [numa] core:1 pu:2": """
        rank0 X   SYS SYS 0-3 0-1
        rank1 SYS X   SYS 0-3 0-1
        rank2 SYS SYS X   0-3 0-1""",
}


def table(text):
    return [line.split() for line in text.strip().splitlines()]


def rows_of(report):
    return [[r["name"], *r["paths"], r["cpus"], r["numa_nodes"]] for r in report["topology"]["rows"]]


class Matrix(DoctorTest):
    def check(self, machine, expected):
        """Checks both forms of the matrix, and returns the report."""
        expected = table(expected)
        ranks = sum(row[0].startswith("rank") for row in expected)
        report, text = self.report("-n", ranks, machine=machine), self.text("-n", ranks, machine=machine)
        self.assertEqual(self.stderr, "")
        self.assertEqual(rows_of(report), expected)
        head, *lines = text.partition("\nTopology\n")[2].split("\n\n")[1].splitlines()
        self.assertEqual([line.split() for line in lines], expected)
        self.assertEqual(head.split(), [row[0] for row in expected] + ["CPU", "affinity", "NUMA", "affinity"])
        starts = [word.start() for word in re.finditer(r"\w+( affinity)?", head)]
        for line in lines:
            self.assertEqual([word.start() for word in re.finditer(r"\S+", line)][1:], starts)
        for cell in {cell for row in expected for cell in row[1:-2]}:
            self.assertRegex(text, rf"(?m)^  {cell} +{report['topology']['legend'][cell]}$")
        return report

    def recorded(self, xml):
        (self.folder / "machine.xml").write_text(xml)
        return {"HWLOC_XMLFILE": "machine.xml"}

    def test_synthetic_machines(self):
        for description, expected in SYNTHETIC.items():
            with self.subTest(description):
                machine = {"HWLOC_SYNTHETIC": description, "HWLOC_PLUGINS_PATH": ""}
                report = self.check(machine, expected)
                topology = report["topology"]
                shown = self.hocket("run", "-n", topology["ranks"], "--show-placement", env=machine).stdout
                placed = [row["cpus"] for row in topology["rows"]] if topology["bound"] else []
                self.assertEqual(re.findall(r"cpus (.*)", shown), placed)
                self.assertEqual(not report.advice("few_cores"), topology["bound"])

    def test_a_recorded_virtual_machine(self):
        report = self.check(
            {"HWLOC_XMLFILE": str(Path(__file__).with_name("virtual_machine.xml"))},
            """rank0 X    L3   NODE 0   0
               rank1 L3   X    NODE 1   0
               NIC0  NODE NODE X    0-1 0""",
        )
        counts = [report["topology"][key] for key in ("source", "sockets", "numa_nodes", "cores", "cpus")]
        self.assertEqual(counts, ["HWLOC_XMLFILE", 1, 1, 2, 2])

    def test_pci_switches_and_infiniband_on_two_sockets(self):
        m = Machine()
        near, far = m.switch(m.gpu("nvml0", "Model A"), m.infiniband(0)), m.switch(m.gpu("nvml1"))
        first = [m.host_bridge(m.switch(near, far), m.gpu("nvml2")), m.host_bridge(m.gpu("nvml3"))]
        second = [m.host_bridge(m.switch(m.gpu("nvml4"), m.infiniband(1)))]
        report = self.check(
            self.recorded(m.xml(first, second)),
            """rank0 X    SYS  NODE NODE NODE NODE SYS  NODE SYS  0-3 0
               rank1 SYS  X    SYS  SYS  SYS  SYS  NODE SYS  NODE 4-7 1
               GPU0  NODE SYS  X    PXB  PHB  NODE SYS  PIX  SYS  0-3 0
               GPU1  NODE SYS  PXB  X    PHB  NODE SYS  PXB  SYS  0-3 0
               GPU2  NODE SYS  PHB  PHB  X    NODE SYS  PHB  SYS  0-3 0
               GPU3  NODE SYS  NODE NODE NODE X    SYS  NODE SYS  0-3 0
               GPU4  SYS  NODE SYS  SYS  SYS  SYS  X    SYS  PIX  4-7 1
               NIC0  NODE SYS  PIX  PXB  PHB  NODE SYS  X    SYS  0-3 0
               NIC1  SYS  NODE SYS  SYS  SYS  SYS  PIX  SYS  X    4-7 1""",
        )
        rows = report["topology"]["rows"]
        self.assertEqual(
            [[rows[i][key] for key in ("kind", "bus", "devices", "model")] for i in (0, 2, 7)],
            [
                ["rank", None, None, None],
                ["gpu", "0000:01:00.0", "nvml0", "Model A"],
                ["nic", "0000:02:00.0", "ib0 mlx5_0", "PCI id 15b3:0001"],
            ],
        )

    def test_links_between_gpus(self):
        m = Machine()
        gpus = [m.gpu(f"nvml{i}") for i in range(5)] + [m.gpu(f"rsmi{i}", vendor=AMD) for i in range(2)]
        switches = m.nvswitch("left"), m.nvswitch("right")
        # A chain through a GPU is no link, and one through switches is.
        m.link("NVLink", ("nvml0", "nvml1"), ("nvml1", "nvml2"), ("nvml3", "left"), ("nvml4", "right"))
        m.link("XGMI", ("rsmi0", "rsmi1"))
        self.check(
            self.recorded(m.xml([m.host_bridge(*gpus[:4])], [m.host_bridge(*gpus[4:], *switches)])),
            """rank0 X   SYS SYS SYS SYS SYS SYS  SYS  0-7 0-1
               GPU0  SYS X   NVL PHB PHB SYS SYS  SYS  0-3 0
               GPU1  SYS NVL X   NVL PHB SYS SYS  SYS  0-3 0
               GPU2  SYS PHB NVL X   PHB SYS SYS  SYS  0-3 0
               GPU3  SYS PHB PHB PHB X   NVL SYS  SYS  0-3 0
               GPU4  SYS SYS SYS SYS NVL X   PHB  PHB  4-7 1
               GPU5  SYS SYS SYS SYS SYS PHB X    XGMI 4-7 1
               GPU6  SYS SYS SYS SYS SYS PHB XGMI X    4-7 1""",
        )

    def test_which_devices_count_and_in_what_order(self):
        m = Machine()
        gpus = [m.device(0x0300, NVIDIA), m.device(0x0380, AMD), m.device(0x1200, 0x19E5)]
        gpus.append(m.device(0x0300, INTEL, m.driver("ze0", COPROCESSOR)))
        nics = [m.device(0x0200, INTEL), m.device(0x0C06, INTEL)]
        # Two consoles' VGA chips, a disk and a sound card.
        others = [m.device(0x0300, 0x1A03), m.device(0x0300, AMD, device=0x515E), m.device(0x0108, INTEL)]
        bridge = m.host_bridge(*reversed(gpus + nics + others), m.device(0x0403, NVIDIA))
        machine = self.recorded(m.xml([bridge], [], elsewhere=[m.driver("eth9", NET)]))
        rows = self.report("-n", 1, machine=machine)["topology"]["rows"][1:]
        names = ["GPU0", "GPU1", "GPU2", "GPU3", "NIC0", "NIC1"]
        expected = [(name, f"0000:{bus:02x}:00.0", "0-3") for bus, name in enumerate(names, 1)]
        self.assertEqual([(r["name"], r["bus"], r["cpus"]) for r in rows], [*expected, ("NIC2", None, "0-7")])

    def test_odd_bytes_from_a_file_stay_text(self):
        m = Machine()
        text = self.text(machine=self.recorded(m.xml([m.host_bridge(m.gpu("a&#10;b", "c&#13;d"))])))
        self.assertIn(r"  a\x0ab  c\x0dd" + "\n", text)

    def test_the_largest_matrix(self):
        m = Machine()
        machine = self.recorded(m.xml([m.host_bridge(*(m.device(0x0200, INTEL) for _ in range(260)))]))
        topology = self.report("-n", 256, machine=machine)["topology"]
        self.assertEqual([len(row["paths"]) for row in topology["rows"]], [512] * 512)
        self.assertEqual(topology["devices_left_out"], 4)

    def test_a_topology_that_hwloc_ignores(self):
        for name in ("HWLOC_XMLFILE", "HWLOC_SYNTHETIC"):
            report = self.report(machine={name: "nonsense"})
            self.assertEqual(report["topology"]["source"], "machine")
            self.assert_advice(report, "topology_ignored", "warning", name, "unset it")

    def test_a_report_comes_out_whatever_hwloc_does(self):
        for fault, words in (("fails", "Invalid argument"), ("crashes", "signal 9"), ("hangs", "in time")):
            report = self.report(
                "--timeout", 0.3 if fault == "hangs" else 60, env=with_fault(f"hwloc_{fault}")
            )
            self.assertIsNone(report["topology"])
            self.assert_advice(report, "no_topology", "warning", words, "lstopo")
