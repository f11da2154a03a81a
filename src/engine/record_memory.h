/* Where this process's records live: one memfd, which `hocket status` opens through /proc. So the kernel
 * decides who may look, and nothing is left behind. */
#ifndef HK_RECORD_MEMORY_H
#define HK_RECORD_MEMORY_H

#include "engine/record.h"

/* A zeroed record, or NULL if memory is short. Where no memfd is to be had it is private, and *slot is -1. */
hk_record *hk_record_memory_take(int *slot);
void hk_record_memory_give_back(hk_record *record, int slot);
void hk_record_memory_scan(hk_record_visitor *visit, void *context);

#endif
