/* The processes below this one. For a subreaper, that includes those that made themselves daemons. */
#ifndef CLI_RUN_DESCENDANTS_H
#define CLI_RUN_DESCENDANTS_H

#include <stdbool.h>

/* How long to wait for processes that SIGKILL does not end, such as those stuck in a driver. */
#define KILL_PATIENCE_SECONDS 10.0

/* Ended children count until they are reaped. */
bool has_children(void);

/* False if /proc cannot say who they are. */
bool signal_descendants(int number);

/* Kills and reaps them all. */
void kill_descendants(void);

#endif
