/* Every descriptor that the library keeps goes through here, so that a forked child can drop them all. */
#ifndef HK_DESCRIPTOR_H
#define HK_DESCRIPTOR_H

/* One more in each forked child. An object made under another value belongs to the parent. */
extern unsigned hk_fork_count;

void hk_descriptors_init(void);
/* Takes the result of a call that opens a descriptor, and returns it, or -1 with errno set. */
int hk_descriptor_keep(int descriptor);
/* Closes it unless it is negative, sets it to -1, and keeps errno. */
void hk_descriptor_close(int *descriptor);

#endif
