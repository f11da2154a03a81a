#include "engine/layout.h"

#include "base/error.h"

#include <stdlib.h>

hocket_status hk_layout_make(hk_layout *layout, int size, const int *labels)
{
    size_t ranks = (size_t)size;
    int *all = calloc(4 * ranks + 1, sizeof *all);
    if (!all)
        return hk_fail_errno("cannot allocate memory");
    *layout = (hk_layout){size, 0, size, 0, all, all + ranks, all + 2 * ranks, all + 3 * ranks};

    int *host_of_label = layout->order; /* borrowed, and counted from 1 */
    for (int rank = 0; rank < size; rank++) {
        int *host = &host_of_label[labels ? labels[rank] : 0];
        if (!*host)
            *host = ++layout->host_count;
        layout->host_of[rank] = *host - 1;
        layout->place_of[rank] = layout->host_start[*host]++;
    }
    for (int host = 0; host < layout->host_count; host++) {
        int count = layout->host_start[host + 1];
        layout->fewest = count < layout->fewest ? count : layout->fewest;
        layout->most = count > layout->most ? count : layout->most;
        layout->host_start[host + 1] += layout->host_start[host];
    }
    for (int rank = 0; rank < size; rank++) {
        layout->place_of[rank] += layout->host_start[layout->host_of[rank]];
        layout->order[layout->place_of[rank]] = rank;
    }
    return HOCKET_OK;
}

void hk_layout_destroy(hk_layout *layout)
{
    free(layout->host_of);
    *layout = (hk_layout){0};
}
