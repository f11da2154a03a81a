/* Some of the ranks, numbered from 0, so that one stage serves a host, the hosts, or the whole job. */
#ifndef HK_GROUP_H
#define HK_GROUP_H

#include "schedule/cursor.h"

typedef struct hk_group {
    int size, me;
    /* Member m is at index first + (m + turn) mod size, or with `starts` at first + starts[that]. */
    int first, turn;
    const int *starts;
    const int *order; /* turns an index into a rank; NULL if it is one */
} hk_group;

/* `member` may be up to one lap out of range, either way. */
static inline int hk_group_wrap(const hk_group *group, int member)
{
    return member < 0 ? member + group->size : member >= group->size ? member - group->size : member;
}

static inline int hk_group_rank(const hk_group *group, int member)
{
    int index = hk_group_wrap(group, hk_group_wrap(group, member) + group->turn);
    index = group->first + (group->starts ? group->starts[index] : index);
    return group->order ? group->order[index] : index;
}

/* The same ranks, numbered from `member` on. */
static inline hk_group hk_group_from(hk_group group, int member)
{
    group.turn = hk_group_wrap(&group, group.turn + member);
    group.me = hk_group_wrap(&group, group.me - member);
    return group;
}

static inline hk_group hk_ranks_from(const hk_cursor *at, int first, int size)
{
    return (hk_group){.size = size, .me = at->rank - first, .first = first};
}

static inline hk_group hk_all_ranks(const hk_cursor *at)
{
    return hk_ranks_from(at, 0, at->layout->size);
}

/* Neighbours share a host wherever they can. */
static inline hk_group hk_ranks_by_host(const hk_cursor *at)
{
    const hk_layout *layout = at->layout;
    return (hk_group){.size = layout->size, .me = layout->place_of[at->rank], .order = layout->order};
}

static inline hk_group hk_own_host(const hk_cursor *at)
{
    const hk_layout *layout = at->layout;
    int host = layout->host_of[at->rank];
    return (hk_group){.size = hk_layout_host_size(layout, host),
                      .me = hk_layout_local_index(layout, at->rank),
                      .first = layout->host_start[host],
                      .order = layout->order};
}

/* The rank with one local index on each host. `me` is this rank's host. */
static inline hk_group hk_lane(const hk_cursor *at, int local_index)
{
    const hk_layout *layout = at->layout;
    return (hk_group){.size = layout->host_count,
                      .me = layout->host_of[at->rank],
                      .first = local_index,
                      .starts = layout->host_start,
                      .order = layout->order};
}

#endif
