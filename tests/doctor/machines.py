"""Writes hwloc's XML for machines that are described in a few lines."""

import itertools

NVIDIA, AMD, MELLANOX, INTEL = 0x10DE, 0x1002, 0x15B3, 0x8086
GPU_DRIVER, NET, OPENFABRICS, COPROCESSOR = 1, 2, 3, 5


class Machine:
    """Sockets of four cores and one NUMA node. Buses are numbered in the order in which devices are made."""

    def __init__(self):
        self.indexes, self.buses = itertools.count(1), itertools.count(1)
        self.named, self.links = {}, ""

    def object(self, kind, attributes, *children, name=None):
        index = next(self.indexes)
        self.named[name] = f"{kind}:{index}"
        return f'<object type="{kind}" gp_index="{index}" {attributes}>\n{"".join(children)}</object>\n'

    def pci(self, pci_class, vendor, device):
        bus = next(self.buses)
        where = f'pci_busid="{bus // 256:04x}:{bus % 256:02x}:00.0"'
        return f'{where} pci_type="{pci_class:04x} [{vendor:04x}:{device:04x}] [0000:0000] 00"'

    def device(self, pci_class, vendor, *children, device=1):
        return self.object("PCIDev", self.pci(pci_class, vendor, device), *children)

    def driver(self, name, kind, *children):
        return self.object("OSDev", f'name="{name}" osdev_type="{kind}"', *children, name=name)

    def gpu(self, name, model="Some GPU", vendor=NVIDIA):
        info = f'<info name="GPUModel" value="{model}"/>\n'
        return self.device(0x0302, vendor, self.driver(name, GPU_DRIVER, info))

    def infiniband(self, number):
        drivers = self.driver(f"ib{number}", NET), self.driver(f"mlx5_{number}", OPENFABRICS)
        return self.device(0x0207, MELLANOX, *drivers)

    def nvswitch(self, name):
        return self.object("PCIDev", 'subtype="NVSwitch" ' + self.pci(0x0680, NVIDIA, 2), name=name)

    def port(self, *children):
        bridge = 'bridge_type="1-1" depth="1" bridge_pci="0000:[00-ff]" '
        return self.object("Bridge", bridge + self.pci(0x0604, INTEL, 3), *children)

    def switch(self, *devices):
        return self.port(*map(self.port, devices))

    def host_bridge(self, *devices):
        bridge = 'bridge_type="0-1" depth="0" bridge_pci="0000:[00-ff]"'
        return self.object("Bridge", bridge, *map(self.port, devices))

    def link(self, fabric, *pairs):
        names = sorted({name for pair in pairs for name in pair})
        indexes = "".join(self.named[name] + " " for name in names)
        values = "".join(
            "25000 " if (a, b) in pairs or (b, a) in pairs else "0 " for a in names for b in names
        )
        self.links += (
            f'<distances2hetero nbobjs="{len(names)}" kind="25" name="{fabric}Bandwidth">\n'
            f'<indexes length="{len(indexes)}">{indexes}</indexes>\n'
            f'<u64values length="{len(values)}">{values}</u64values>\n</distances2hetero>\n'
        )

    def part(self, kind, number, cpus, nodes, *children):
        sets = "".join(
            f' {prefix}cpuset="{cpus:#x}" {prefix}nodeset="{nodes:#x}"' for prefix in ("", "complete_")
        )
        return self.object(kind, f'os_index="{number}"{sets}', *children)

    def socket(self, number, devices):
        node, cpus = 1 << number, range(4 * number, 4 * number + 4)
        cores = [self.part("Core", cpu, 1 << cpu, node, self.part("PU", cpu, 1 << cpu, node)) for cpu in cpus]
        memory = self.part("NUMANode", number, 0xF << cpus[0], node)
        return self.part("Package", number, 0xF << cpus[0], node, memory, *cores, *devices)

    def xml(self, *sockets, elsewhere=()):
        """Each socket is a list of its host bridges."""
        parts = [self.socket(number, devices) for number, devices in enumerate(sockets)]
        root = self.part("Machine", 0, 16 ** len(sockets) - 1, 2 ** len(sockets) - 1, *parts, *elsewhere)
        head = '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE topology SYSTEM "hwloc2.dtd">\n'
        return f'{head}<topology version="2.0">\n{root}{self.links}</topology>\n'
