#include "schedule/rules.h"

#include "schedule/algorithms.h"
#include "schedule/generators.h"

/* The first rule that fits a call decides. A limit of 0 is none. */
typedef struct rule {
    hk_schedule *schedule;
    size_t bytes; /* of the message, or of the longest piece */
    int ranks, hosts;
    bool narrow_averages; /* only where a partial sum could overflow and the average not */
} rule;

#define KIB(count) ((size_t)(count) << 10)
#define FOLD_ONCE(schedule)                             \
    {                                                   \
        schedule, .ranks = 256, .narrow_averages = true \
    }

/* Up to this many ranks, reaching all of them in one step costs no more peers than a logarithmic method. */
enum { FEW = 4, MOST_RULES = 7 };

#define SCAN_RULES                       \
    {                                    \
        FOLD_ONCE(hk_direct_scan),       \
        {                                \
            .schedule = hk_doubling_scan \
        }                                \
    }
#define ALLGATHER_RULES                                                              \
    {                                                                                \
        {hk_pairwise_exchange, .ranks = FEW}, {hk_bruck_allgather, .bytes = KIB(8)}, \
        {                                                                            \
            .schedule = hk_ring_allgather                                            \
        }                                                                            \
    }
#define REDUCE_SCATTER_RULES                                                               \
    {                                                                                      \
        {hk_pairwise_reduce_scatter, .ranks = FEW}, FOLD_ONCE(hk_pairwise_reduce_scatter), \
            {hk_halving_reduce_scatter, .bytes = KIB(8)},                                  \
        {                                                                                  \
            .schedule = hk_ring_reduce_scatter                                             \
        }                                                                                  \
    }

static const rule rules[HK_ALLTOALLV + 1][MOST_RULES] = {
    [HK_ALLREDUCE] = {{hk_doubling_allreduce, .bytes = KIB(256), .ranks = 2},
                      FOLD_ONCE(hk_pairwise_allreduce),
                      {hk_doubling_allreduce, .bytes = KIB(32)},
                      {hk_ring_allreduce, .hosts = 3},
                      {hk_halving_allreduce, .bytes = KIB(8192)},
                      {hk_ring_allreduce, .hosts = 32},
                      {.schedule = hk_halving_allreduce}},
    [HK_REDUCE] = {FOLD_ONCE(hk_direct_reduce),
                   {hk_binomial_reduce, .bytes = KIB(256)},
                   {hk_chain_reduce, .hosts = 8},
                   {.schedule = hk_binary_reduce}},
    [HK_SCAN] = SCAN_RULES,
    [HK_EXSCAN] = SCAN_RULES,
    [HK_BROADCAST] = {{hk_binomial_broadcast, .bytes = KIB(256)},
                      {hk_chain_broadcast, .ranks = 16},
                      {.schedule = hk_binary_broadcast}},
    [HK_ALLGATHER] = ALLGATHER_RULES,
    [HK_ALLGATHERV] = ALLGATHER_RULES,
    [HK_GATHER] = {{hk_direct_gather, .ranks = FEW},
                   {hk_binomial_gather, .bytes = KIB(8)},
                   {.schedule = hk_direct_gather}},
    [HK_GATHERV] = {{.schedule = hk_direct_gather}},
    [HK_SCATTER] = {{hk_direct_scatter, .ranks = FEW},
                    {hk_binomial_scatter, .bytes = KIB(8)},
                    {.schedule = hk_direct_scatter}},
    [HK_SCATTERV] = {{.schedule = hk_direct_scatter}},
    [HK_REDUCE_SCATTER] = REDUCE_SCATTER_RULES,
    [HK_REDUCE_SCATTERV] = REDUCE_SCATTER_RULES,
    [HK_ALLTOALL] = {{hk_pairwise_exchange, .ranks = FEW},
                     {hk_bruck_alltoall, .bytes = KIB(1)},
                     {.schedule = hk_pairwise_exchange}},
    [HK_ALLTOALLV] = {{.schedule = hk_pairwise_exchange}},
};

static bool fits_layout(const rule *row, const hk_layout *layout)
{
    return (!row->ranks || layout->size <= row->ranks) && (!row->hosts || layout->host_count <= row->hosts);
}

static bool is_narrow_average(const hk_call *call)
{
    return call->op == HOCKET_AVG &&
           (call->dtype == HOCKET_F16 || call->dtype == HOCKET_F8E4M3 || call->dtype == HOCKET_F8E5M2);
}

hk_schedule *hk_rules_pick(hk_kind kind, const hk_call *call, const hk_layout *layout)
{
    const rule *row = rules[kind];
    while (!fits_layout(row, layout) || (row->bytes && call->longest > row->bytes) ||
           (row->narrow_averages && !is_narrow_average(call)))
        row++;
    return row->schedule;
}

static const char *name_of(hk_schedule *schedule)
{
    const hk_algorithm *algorithm = hk_algorithms;
    while (algorithm->schedule != schedule)
        algorithm++;
    return algorithm->name;
}

/* The next rule from `row` on that can decide a call of more than `covered` bytes. */
static const rule *in_force(const rule *row, const hk_layout *layout, size_t covered)
{
    while (!fits_layout(row, layout) || (row->bytes && row->bytes <= covered))
        row++;
    return row;
}

void hk_rules_describe(hk_kind kind, const hk_layout *layout, hk_text *text)
{
    size_t covered = 0;
    const rule *row = in_force(rules[kind], layout, 0);
    while (row->bytes || row->narrow_averages) {
        const rule *next = in_force(row + 1, layout, hk_max(covered, row->bytes));
        if (row->narrow_averages) {
            hk_text_add(text, "%s for f16 and fp8 averages, ", name_of(row->schedule));
        } else if (next->schedule != row->schedule) {
            hk_text_add(text, "%s up to %zu bytes, ", name_of(row->schedule), row->bytes);
            covered = row->bytes;
        }
        row = next;
    }
    hk_text_add(text, "%s%s", name_of(row->schedule), covered ? " above" : "");
}
