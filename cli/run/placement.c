#include "run/placement.h"

#include <hocket.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

struct placement {
    hwloc_topology_t topology;
    hwloc_obj_type_t core_type;
    int core_count;
    int cores_per_rank; /* 0 if there are too few */
    int first_core[HOCKET_MAX_HOST_RANKS];
};

/* Neighbouring cores that a rank should stay within: a socket, or several if there are sockets to spare. */
typedef struct domain {
    int first_core;
    int core_count;
    int ranks;
} domain;

/* hwloc's plug-ins find devices, and loading their libraries takes longer than starting a job. */
static int init_without_plugins(hwloc_topology_t *topology)
{
    static const char name[] = "HWLOC_PLUGINS_PATH";
    bool hidden = !getenv(name) && setenv(name, "", 1) == 0;
    int result = hwloc_topology_init(topology);
    if (hidden)
        unsetenv(name);
    return result;
}

static void restrict_to_affinity(hwloc_topology_t topology)
{
    hwloc_bitmap_t allowed = hwloc_bitmap_alloc();
    if (allowed && hwloc_get_cpubind(topology, allowed, HWLOC_CPUBIND_THREAD) == 0)
        hwloc_topology_restrict(topology, allowed, HWLOC_RESTRICT_FLAG_REMOVE_CPULESS);
    hwloc_bitmap_free(allowed);
}

static bool load_topology(hwloc_topology_t topology)
{
    /* The x86 component would migrate this thread to every CPU in turn. */
    hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_PACKAGE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    if (hwloc_topology_load(topology) != 0)
        return false;
    if (hwloc_topology_is_thissystem(topology))
        restrict_to_affinity(topology);
    return true;
}

static hwloc_obj_t core_at(const placement *plan, int index)
{
    return hwloc_get_obj_by_type(plan->topology, plan->core_type, (unsigned)index);
}

/* Returns how many it found. */
static int find_domains(const placement *plan, int ranks, domain *domains)
{
    int sockets = hwloc_get_nbobjs_by_type(plan->topology, HWLOC_OBJ_PACKAGE);
    int sockets_per_domain = sockets > ranks ? sockets / ranks : 1;
    int count = 0;
    int current = -1;
    for (int core = 0; core < plan->core_count; core++) {
        hwloc_obj_t socket =
            hwloc_get_ancestor_obj_by_type(plan->topology, HWLOC_OBJ_PACKAGE, core_at(plan, core));
        int number = socket ? (int)socket->logical_index / sockets_per_domain : 0;
        if (number != current)
            domains[count++].first_core = core;
        current = number;
        domains[count - 1].core_count++;
    }
    return count;
}

/* The most cores that every rank can have inside one domain. */
static int largest_share(const domain *domains, int count, int cores, int ranks)
{
    for (int share = cores / ranks; share > 1; share--) {
        int places = 0;
        for (int i = 0; i < count; i++)
            places += domains[i].core_count / share;
        if (places >= ranks)
            return share;
    }
    return 1;
}

/* Spreads the ranks over the domains, for their memory bandwidth, with neighbouring ranks together. */
static void assign_cores(placement *plan, int ranks, domain *domains, int count)
{
    int share = plan->cores_per_rank;
    for (int rank = 0; rank < ranks; rank++) {
        domain *emptiest = domains;
        for (domain *each = domains; each < domains + count; each++)
            if (each->core_count - each->ranks * share > emptiest->core_count - emptiest->ranks * share)
                emptiest = each;
        emptiest->ranks++;
    }
    int rank = 0;
    for (int i = 0; i < count; i++)
        for (int place = 0; place < domains[i].ranks; place++)
            plan->first_core[rank++] = domains[i].first_core + place * share;
}

static bool share_cores(placement *plan, int ranks)
{
    bool knows_cores = hwloc_get_nbobjs_by_type(plan->topology, HWLOC_OBJ_CORE) > 0;
    plan->core_type = knows_cores ? HWLOC_OBJ_CORE : HWLOC_OBJ_PU;
    plan->core_count = hwloc_get_nbobjs_by_type(plan->topology, plan->core_type);
    if (plan->core_count < ranks)
        return true;
    domain *domains = calloc((size_t)plan->core_count, sizeof *domains);
    if (!domains)
        return false;
    int count = find_domains(plan, ranks, domains);
    plan->cores_per_rank = largest_share(domains, count, plan->core_count, ranks);
    assign_cores(plan, ranks, domains, count);
    free(domains);
    return true;
}

placement *placement_plan_always(int ranks)
{
    placement *plan = calloc(1, sizeof *plan);
    if (!plan || init_without_plugins(&plan->topology) != 0) {
        free(plan);
        return NULL;
    }
    if (load_topology(plan->topology) && share_cores(plan, ranks))
        return plan;
    placement_free(plan);
    return NULL;
}

placement *placement_plan(int ranks)
{
    /* Where the answer is known, the job starts without reading the topology. */
    cpu_set_t allowed;
    if (ranks == 1 || (sched_getaffinity(0, sizeof allowed, &allowed) == 0 && CPU_COUNT(&allowed) < ranks))
        return NULL;
    return placement_plan_always(ranks);
}

hwloc_bitmap_t placement_cpus(const placement *plan, int rank)
{
    hwloc_bitmap_t cpus = plan && plan->cores_per_rank ? hwloc_bitmap_alloc() : NULL;
    for (int i = 0; cpus && i < plan->cores_per_rank; i++)
        hwloc_bitmap_or(cpus, cpus, core_at(plan, plan->first_core[rank] + i)->cpuset);
    return cpus;
}

void placement_bind(const placement *plan, int rank)
{
    hwloc_bitmap_t cpus = placement_cpus(plan, rank);
    if (cpus)
        hwloc_set_cpubind(plan->topology, cpus, HWLOC_CPUBIND_THREAD);
    hwloc_bitmap_free(cpus);
}

void placement_free(placement *plan)
{
    if (plan)
        hwloc_topology_destroy(plan->topology);
    free(plan);
}

static void print_rank(const placement *plan, int rank)
{
    hwloc_bitmap_t cpus = placement_cpus(plan, rank);
    char *list = NULL;
    if (cpus && hwloc_bitmap_list_asprintf(&list, cpus) >= 0)
        printf("rank %d: cpus %s\n", rank, list);
    free(list);
    hwloc_bitmap_free(cpus);
}

void placement_print(int ranks, bool bind)
{
    placement *plan = bind ? placement_plan_always(ranks) : NULL;
    if (!bind)
        puts("no binding: it is turned off");
    else if (!plan)
        puts("no binding: hwloc cannot read this host's topology");
    else if (plan->cores_per_rank == 0)
        printf("no binding: %d ranks, but only %d core%s\n", ranks, plan->core_count,
               plan->core_count == 1 ? "" : "s");
    else
        for (int rank = 0; rank < ranks; rank++)
            print_rank(plan, rank);
    placement_free(plan);
}
