/* Where records come from and go to. Each function that returns false has said why on stderr. */
#ifndef CLI_STATUS_SOURCES_H
#define CLI_STATUS_SOURCES_H

#include "status/records.h"

/* A file, or all the record files in a folder and the folders below it. */
bool gather_path(record_set *set, const char *path);
bool gather_process(record_set *set, int pid);
/* Every process of this user that the kernel lets it look into. */
bool gather_host(record_set *set);
/* Writes a new file in `folder`, and prints its name. */
bool save_records(const record_set *set, const char *folder);

#endif
