/* The file that a rank leaves when a communicator fails. */
#ifndef HK_RECORD_FILE_H
#define HK_RECORD_FILE_H

#include "engine/record_folder.h"

/* With the lock. Logs where the file is, or why there is none, and returns promptly whatever the disk does.
 */
void hk_record_file_write(hocket_comm *comm, const hocket_failure *failure, const hk_record_folder *folder);

#endif
