/* Finds the rows of the matrix with hwloc. */
#include "doctor/topology.h"

#include "doctor/apart.h"
#include "doctor/paths.h"
#include "run/placement.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

enum { NVIDIA = 0x10de, AMD = 0x1002, AMD_CONSOLE_CHIP = 0x515e };
/* PCI classes, and those with their subclass. */
enum { NETWORK = 0x02, DISPLAY = 0x03, ACCELERATOR = 0x12, VGA = 0x0300, INFINIBAND = 0x0c06 };

typedef struct reading {
    hwloc_topology_t machine;
    topology *result;
    path_end ends[MOST_ROWS];
    int counts[ROW_NIC + 1];
} reading;

static bool load_machine(hwloc_topology_t *machine)
{
    /* These would connect to X displays, start OpenCL drivers, and visit every CPU in turn. */
    static const char *const unwanted[] = {"gl", "opencl", "x86"};
    if (hwloc_topology_init(machine) != 0)
        return false;
    for (size_t i = 0; i < sizeof unwanted / sizeof *unwanted; i++)
        hwloc_topology_set_components(*machine, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, unwanted[i]);
    /* A device is near to its CPUs whether or not our cgroup may use them. */
    hwloc_topology_set_flags(*machine, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    hwloc_topology_set_io_types_filter(*machine, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(*machine, HWLOC_OBJ_OS_DEVICE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    return hwloc_topology_load(*machine) == 0;
}

static void write_list(char *text, size_t capacity, hwloc_const_bitmap_t set)
{
    if (hwloc_bitmap_list_snprintf(text, capacity, set) >= (int)capacity)
        snprintf(text + capacity - sizeof "...", sizeof "...", "...");
}

static topology_row *add_row(reading *self, row_kind kind, path_end end)
{
    static const char *const prefixes[] = {[ROW_RANK] = "rank", [ROW_GPU] = "GPU", [ROW_NIC] = "NIC"};
    topology_row *row = &self->result->rows[self->result->row_count];
    self->ends[self->result->row_count++] = end;
    row->kind = kind;
    snprintf(row->name, sizeof row->name, "%s%d", prefixes[kind], self->counts[kind]++);
    write_list(row->cpus, sizeof row->cpus, end.cpus);
    hwloc_bitmap_t nodes = hwloc_bitmap_alloc();
    if (nodes && hwloc_cpuset_to_nodeset(self->machine, end.cpus, nodes) == 0)
        write_list(row->numa, sizeof row->numa, nodes);
    hwloc_bitmap_free(nodes);
    return row;
}

/* The sets last as long as this process, which ends with the reading. */
static bool add_ranks(reading *self, const placement *plan)
{
    hwloc_bitmap_t anywhere = hwloc_bitmap_dup(hwloc_topology_get_allowed_cpuset(self->machine));
    if (!anywhere)
        return false;
    if (hwloc_topology_is_thissystem(self->machine))
        hwloc_get_cpubind(self->machine, anywhere, HWLOC_CPUBIND_THREAD);
    for (int rank = 0; rank < self->result->ranks; rank++) {
        hwloc_bitmap_t own = placement_cpus(plan, rank);
        self->result->bound = own != NULL;
        add_row(self, ROW_RANK, (path_end){own ? own : anywhere, NULL});
    }
    return true;
}

static bool is_port(hwloc_obj_t object)
{
    return object->type == HWLOC_OBJ_OS_DEVICE && (object->attr->osdev.type == HWLOC_OBJ_OSDEV_NETWORK ||
                                                   object->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS);
}

static bool is_nic(hwloc_obj_t pci)
{
    for (hwloc_obj_t child = pci->io_first_child; child; child = child->next_sibling)
        if (is_port(child))
            return true;
    return pci->attr->pcidev.class_id >> 8 == NETWORK || pci->attr->pcidev.class_id == INFINIBAND;
}

/* By class, so that it needs no driver. A server's own VGA chip does not count. */
static bool is_gpu(hwloc_obj_t pci)
{
    unsigned class = pci->attr->pcidev.class_id, vendor = pci->attr->pcidev.vendor_id;
    for (hwloc_obj_t child = pci->io_first_child; child; child = child->next_sibling)
        if (child->type == HWLOC_OBJ_OS_DEVICE && child->attr->osdev.type == HWLOC_OBJ_OSDEV_COPROC)
            return true;
    if (class == VGA)
        return vendor == NVIDIA || (vendor == AMD && pci->attr->pcidev.device_id != AMD_CONSOLE_CHIP);
    return class >> 8 == DISPLAY || class >> 8 == ACCELERATOR;
}

static void describe_pci(topology_row *row, hwloc_obj_t pci)
{
    const struct hwloc_pcidev_attr_s *id = &pci->attr->pcidev;
    snprintf(row->bus, sizeof row->bus, "%04x:%02x:%02x.%x", id->domain, id->bus, id->dev, id->func & 7U);
    const char *model = hwloc_obj_get_info_by_name(pci, "PCIDevice");
    for (hwloc_obj_t child = pci->io_first_child; child; child = child->next_sibling) {
        size_t used = strlen(row->devices);
        if (child->name)
            snprintf(row->devices + used, sizeof row->devices - used, "%s%s", used ? " " : "", child->name);
        const char *drivers_name = hwloc_obj_get_info_by_name(child, "GPUModel");
        model = drivers_name ? drivers_name : model;
    }
    if (model)
        snprintf(row->model, sizeof row->model, "%s", model);
    else
        snprintf(row->model, sizeof row->model, "PCI id %04x:%04x", id->vendor_id, id->device_id);
}

static void add_device(reading *self, row_kind kind, hwloc_obj_t device)
{
    if (self->counts[ROW_GPU] + self->counts[ROW_NIC] == MOST_DEVICES) {
        self->result->devices_left_out++;
        return;
    }
    hwloc_obj_t near = hwloc_get_non_io_ancestor_obj(self->machine, device);
    /* hwloc hangs a device on a node with no CPUs of its own if that is where the firmware puts it. */
    while (near->parent && hwloc_bitmap_iszero(near->cpuset))
        near = near->parent;
    topology_row *row = add_row(self, kind, (path_end){near->cpuset, device});
    if (device->type == HWLOC_OBJ_PCI_DEVICE)
        describe_pci(row, device);
    else if (device->name)
        snprintf(row->devices, sizeof row->devices, "%s", device->name);
}

static int by_bus(const void *one, const void *other)
{
    unsigned long long keys[2];
    for (int i = 0; i < 2; i++) {
        const struct hwloc_pcidev_attr_s *id = &(*(const hwloc_obj_t *)(i ? other : one))->attr->pcidev;
        keys[i] = (unsigned long long)id->domain << 24 | id->bus << 16 | id->dev << 8 | id->func;
    }
    return (keys[0] > keys[1]) - (keys[0] < keys[1]);
}

/* In bus order, which is how nvidia-smi numbers GPUs. */
static bool add_devices(reading *self)
{
    int found = hwloc_get_nbobjs_by_type(self->machine, HWLOC_OBJ_PCI_DEVICE);
    size_t count = found > 0 ? (size_t)found : 0;
    hwloc_obj_t *all = calloc(count + 1, sizeof(hwloc_obj_t));
    if (!all)
        return false;
    for (size_t i = 0; i < count; i++)
        all[i] = hwloc_get_obj_by_type(self->machine, HWLOC_OBJ_PCI_DEVICE, (unsigned)i);
    qsort(all, count, sizeof(hwloc_obj_t), by_bus);
    for (size_t i = 0; i < count; i++)
        if (is_gpu(all[i]))
            add_device(self, ROW_GPU, all[i]);
    for (size_t i = 0; i < count; i++)
        if (!is_gpu(all[i]) && is_nic(all[i]))
            add_device(self, ROW_NIC, all[i]);
    free(all);
    /* Some virtual machines have NICs on another bus. */
    for (hwloc_obj_t port = NULL; (port = hwloc_get_next_osdev(self->machine, port));)
        if (is_port(port) && port->parent->type != HWLOC_OBJ_PCI_DEVICE)
            add_device(self, ROW_NIC, port);
    return true;
}

/* hwloc falls back to the real machine, without a word, when it cannot use what a variable gives. */
static void find_source(hwloc_topology_t machine, topology *result)
{
    const char *synthetic = getenv("HWLOC_SYNTHETIC"), *file = getenv("HWLOC_XMLFILE");
    const char *asked = synthetic && *synthetic ? "HWLOC_SYNTHETIC" : file && *file ? "HWLOC_XMLFILE" : NULL;
    bool real = !asked || (hwloc_topology_is_thissystem(machine) && !getenv("HWLOC_THISSYSTEM"));
    result->source = real ? "machine" : asked;
    result->ignored_source = real ? asked : NULL;
}

static bool read_in_child(int index, void *results)
{
    (void)index;
    static reading self;
    topology *result = self.result = results;
    if (!load_machine(&self.machine) || !add_ranks(&self, placement_plan_always(result->ranks)) ||
        !add_devices(&self)) {
        snprintf(result->error, sizeof result->error, "hwloc cannot read it: %s", strerror(errno));
        return false;
    }
    find_source(self.machine, result);
    result->packages = hwloc_get_nbobjs_by_type(self.machine, HWLOC_OBJ_PACKAGE);
    result->numa_nodes = hwloc_get_nbobjs_by_type(self.machine, HWLOC_OBJ_NUMANODE);
    result->cores = hwloc_get_nbobjs_by_type(self.machine, HWLOC_OBJ_CORE);
    result->cpus = hwloc_get_nbobjs_by_type(self.machine, HWLOC_OBJ_PU);
    paths_find(self.machine, self.ends, result);
    return true;
}

void topology_read(topology *result, int ranks, double seconds)
{
    child_end end;
    memset(result, 0, sizeof *result);
    result->ranks = ranks;
    run_apart(&(apart_job){1, read_in_child, result, sizeof *result, .seconds = seconds}, &end);
    if (end.how != CHILD_DONE && !*result->error)
        snprintf(result->error, sizeof result->error, "the process that asked hwloc %s", end.words);
}
