/* Where the files of failed jobs go: a folder for each job, under the one that HOCKET_RECORDS names. */
#ifndef HK_RECORD_FOLDER_H
#define HK_RECORD_FOLDER_H

#include <hocket.h>
#include <limits.h>
#include <stdbool.h>

typedef struct hk_record_folder {
    char path[PATH_MAX]; /* absolute; empty if no files are wanted */
    bool is_default;     /* and so is kept private and pruned */
} hk_record_folder;

/* Touches no file. */
hocket_status hk_record_folder_choose(hk_record_folder *folder, const char *setting);
/* Makes the job's folder if need be. Returns its descriptor, or -1 with errno set. */
int hk_record_folder_open(const hk_record_folder *folder, const char *job_name);
/* Drops the files of old jobs, if this is the default folder. */
void hk_record_folder_prune(const hk_record_folder *folder);

#endif
