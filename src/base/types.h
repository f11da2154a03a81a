/* Names and sizes of the public enumerations. */
#ifndef HK_TYPES_H
#define HK_TYPES_H

#include <hocket.h>

typedef struct hk_dtype_facts {
    const char *name;
    uint8_t size, alignment;
} hk_dtype_facts;

extern const hk_dtype_facts hk_dtypes[HOCKET_C128 + 1];
extern const char *const hk_memory_names[4];

/* Copies a caller's struct, which begins with its size, over `own`, which holds the defaults. */
hocket_status hk_import_struct(const char *name, void *own, size_t own_bytes, const void *given);

static inline size_t hk_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t hk_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t hk_round_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit * unit;
}

#define HK_LENGTH(array) (sizeof(array) / sizeof *(array))

#endif
