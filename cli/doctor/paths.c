#include "doctor/paths.h"

const struct path_words path_words[PATH_KINDS] = {
    [PATH_SELF] = {"X", "itself"},
    [PATH_NVLINK] = {"NVL", "NVLink, direct or through NVSwitches"},
    [PATH_XGMI] = {"XGMI", "a direct link between AMD GPUs"},
    [PATH_CACHE] = {"L3", "ranks that share an L3 cache"},
    [PATH_SWITCH] = {"PIX", "at most one PCIe switch"},
    [PATH_SWITCHES] = {"PXB", "several PCIe switches, and no host bridge"},
    [PATH_HOST_BRIDGE] = {"PHB", "one PCIe host bridge, which is usually in the CPU"},
    [PATH_NODE] = {"NODE", "within one NUMA node"},
    [PATH_SOCKET] = {"SOCK", "for a rank: within one socket, which has several NUMA nodes"},
    [PATH_SYSTEM] = {"SYS", "between NUMA nodes, or not sure to stay within one"},
};

static bool is_pci_bridge(hwloc_obj_t object)
{
    return object->type == HWLOC_OBJ_BRIDGE && object->attr->bridge.upstream_type == HWLOC_OBJ_BRIDGE_PCI;
}

/* How many objects lie between the two, or -1 if `object` is not below `ancestor`. */
static int steps_below(hwloc_obj_t object, hwloc_obj_t ancestor)
{
    int steps = 0;
    for (object = object->parent; object && object != ancestor; object = object->parent)
        steps++;
    return object ? steps : -1;
}

/* A switch is a bridge for its upper port, and below that one for each lower port. PATH_KINDS if the two
 * share no bridge. */
static path_kind pci_path(hwloc_obj_t one, hwloc_obj_t other)
{
    hwloc_obj_t shared = one->parent;
    while (shared && steps_below(other, shared) < 0)
        shared = shared->parent;
    if (!shared || shared->type != HWLOC_OBJ_BRIDGE)
        return PATH_KINDS;
    if (!is_pci_bridge(shared))
        return PATH_HOST_BRIDGE;
    return steps_below(one, shared) <= 1 && steps_below(other, shared) <= 1 ? PATH_SWITCH : PATH_SWITCHES;
}

/* Several nodes may serve the same CPUs, as with HBM beside DRAM, so their count says nothing. */
static bool within_node(hwloc_topology_t machine, hwloc_const_cpuset_t cpus)
{
    for (hwloc_obj_t node = NULL; (node = hwloc_get_next_obj_by_type(machine, HWLOC_OBJ_NUMANODE, node));)
        if (hwloc_bitmap_intersects(cpus, node->cpuset) && !hwloc_bitmap_isincluded(cpus, node->cpuset))
            return false;
    return true;
}

static bool within_one(hwloc_topology_t machine, hwloc_obj_type_t type, hwloc_const_cpuset_t cpus)
{
    hwloc_obj_t above = hwloc_get_obj_covering_cpuset(machine, cpus);
    while (above && above->type != type)
        above = above->parent;
    return above != NULL;
}

/* Between two devices, it keeps to the words of nvidia-smi. */
static path_kind cpu_path(hwloc_topology_t machine, const path_end *one, const path_end *other)
{
    int ranks = !one->device + !other->device;
    hwloc_bitmap_t both = hwloc_bitmap_alloc();
    path_kind kind = PATH_SYSTEM;
    if (both && hwloc_bitmap_or(both, one->cpus, other->cpus) == 0) {
        if (within_node(machine, both))
            kind = ranks == 2 && within_one(machine, HWLOC_OBJ_L3CACHE, both) ? PATH_CACHE : PATH_NODE;
        else if (ranks && within_one(machine, HWLOC_OBJ_PACKAGE, both))
            kind = PATH_SOCKET;
    }
    hwloc_bitmap_free(both);
    return kind;
}

/* hwloc lists the driver's device, which is a child of the PCI one. */
static int place_in(const struct hwloc_distances_s *links, hwloc_obj_t device)
{
    for (unsigned i = 0; device && i < links->nbobjs; i++)
        if (links->objs[i] && (links->objs[i] == device || links->objs[i]->parent == device))
            return (int)i;
    return -1;
}

static bool are_linked(const struct hwloc_distances_s *links, int one, int other)
{
    return links->values[(unsigned)one * links->nbobjs + (unsigned)other] != 0;
}

/* hwloc does not see links between NVSwitches, so, as its own tools do, this takes them for one fabric. */
static bool reaches_switch(const struct hwloc_distances_s *links, int from)
{
    for (unsigned i = 0; i < links->nbobjs; i++) {
        hwloc_obj_t peer = links->objs[i];
        if (peer && peer->subtype && strcmp(peer->subtype, "NVSwitch") == 0 &&
            are_linked(links, from, (int)i))
            return true;
    }
    return false;
}

static void mark_gpu_links(hwloc_topology_t machine, const char *name, path_kind kind, const path_end *ends,
                           topology *result)
{
    struct hwloc_distances_s *links;
    unsigned count = 1;
    if (hwloc_distances_get_by_name(machine, name, &count, &links, 0) != 0 || count == 0)
        return;
    for (int row = 0; row < result->row_count; row++) {
        int one = place_in(links, ends[row].device);
        for (int column = 0; one >= 0 && column < result->row_count; column++) {
            int other = place_in(links, ends[column].device);
            if (other >= 0 && other != one &&
                (are_linked(links, one, other) ||
                 (reaches_switch(links, one) && reaches_switch(links, other))))
                result->paths[row][column] = (unsigned char)kind;
        }
    }
    hwloc_distances_release(machine, links);
}

void paths_find(hwloc_topology_t machine, const path_end *ends, topology *result)
{
    for (int row = 0; row < result->row_count; row++) {
        result->paths[row][row] = PATH_SELF;
        for (int column = 0; column < row; column++) {
            const path_end *one = &ends[row], *other = &ends[column];
            path_kind kind = one->device && other->device ? pci_path(one->device, other->device) : PATH_KINDS;
            if (kind == PATH_KINDS)
                kind = cpu_path(machine, one, other);
            result->paths[row][column] = result->paths[column][row] = (unsigned char)kind;
        }
    }
    mark_gpu_links(machine, "NVLinkBandwidth", PATH_NVLINK, ends, result);
    mark_gpu_links(machine, "XGMIBandwidth", PATH_XGMI, ends, result);
}
