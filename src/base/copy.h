/* Copies tuned for lines that another core has just written or will read next. Nothing may overlap. */
#ifndef HK_COPY_H
#define HK_COPY_H

#include <stdbool.h>
#include <string.h>

enum { HK_SHORT_COPY = 256 };

void hk_copy_long(char *to, const char *from, size_t bytes);
/* Leaves `to` out of the cache, for an output too big to stay there anyway. */
void hk_copy_past_cache(char *to, const char *from, size_t bytes);
/* One pass over `from`. `staged` is aligned to a cache line. */
void hk_copy_twice_long(char *staged, char *to, const char *from, size_t bytes);

static inline void hk_copy(void *to, const void *from, size_t bytes)
{
    if (bytes <= HK_SHORT_COPY)
        memcpy(to, from, bytes);
    else
        hk_copy_long(to, from, bytes);
}

#endif
