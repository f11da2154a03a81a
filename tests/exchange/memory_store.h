/* Stores that a caller might bring, in memory that all ranks of a test inherit. */
#ifndef TEST_MEMORY_STORE_H
#define TEST_MEMORY_STORE_H

#include <hocket.h>
#include <stdbool.h>

/* For one rank, while no other uses the store. */
void memory_store_clear(void);
const hocket_store *memory_store(bool can_remove);
int memory_store_count_keys(void);
/* Of this process. */
int memory_store_count_requests(void);
/* Makes `config` meet through an allgather among all ranks of the test. */
void memory_store_use_allgather(hocket_config *config, int rank, int size);

#endif
