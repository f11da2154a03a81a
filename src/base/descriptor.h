/* Every descriptor that the library keeps goes through here, so that a forked child can drop them all. */
#ifndef HK_DESCRIPTOR_H
#define HK_DESCRIPTOR_H

#include <stdbool.h>

/* One more in each forked child. An object made under another value belongs to the parent. */
extern unsigned hk_fork_count;

void hk_descriptors_init(void);
/* Takes the result of a call that opens a descriptor, and returns it, or -1 with errno set. */
int hk_descriptor_keep(int descriptor);
/* Closes it unless it is negative, sets it to -1, and keeps errno. */
void hk_descriptor_close(int *descriptor);
/* Whether a call failed for want of descriptors or memory, which closing a stray's connection may cure. */
bool hk_is_shortage(int error);
/* Whether a sandbox refused it, so that it would fail again. */
bool hk_is_forbidden(int error);
/* How many connections that have proved nothing one listener may hold, so that the rest of the program, and
 * of hocket, still has descriptors. At most `wanted`. */
int hk_affordable_strangers(int wanted);

#endif
