/* Says where a rank last was, out of this rank's flight recorder. */
#ifndef HK_LAST_SEEN_H
#define HK_LAST_SEEN_H

#include "base/text.h"

#include <hocket.h>

/* Of this rank, as in: its last call in this group was call 6, barrier(). */
void hk_last_seen_self(const hocket_comm *comm, hk_text *text);
/* Of a peer that cannot be asked, but is known to have begun this collective; 0 for none. */
void hk_last_seen_peer(const hocket_comm *comm, hk_text *text, uint64_t number);

#endif
