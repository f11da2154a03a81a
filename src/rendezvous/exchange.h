/* Start-up's link between all ranks of a job, before any communicator exists: a few allgathers of small
 * records, through roots that each serve at most HOCKET_RANKS_PER_ROOT ranks. A failure on any rank, its
 * death included, ends the exchange on all of them with that rank and cause named. */
#ifndef HK_EXCHANGE_H
#define HK_EXCHANGE_H

#include "base/secret.h"
#include "base/settings.h"

typedef struct hk_exchange hk_exchange;

/* Works out who this process is and where the ranks meet, and sets settings->rank and settings->size.
 * `terms` are NAME=VALUE lines that all ranks must share; by the end of the first allgather, a rank that
 * differs in them, or in the size, has been named with HOCKET_ERR_MISMATCH. */
hocket_status hk_exchange_open(hk_settings *settings, const hocket_config *config, const char *terms,
                               hk_exchange **exchange);
/* `all` gets the record of each rank, in rank order. At most 512 bytes a rank. */
hocket_status hk_exchange_allgather(hk_exchange *exchange, const void *own, void *all, size_t bytes);
/* After the first allgather: the same on all ranks, unknown to strangers, and new for each start. */
hk_digest hk_exchange_secret(const hk_exchange *exchange);
/* Between allgathers, without waiting: fails if another rank has. Once the timeout has passed since the
 * last one, it finds a rank that is frozen within half a second. */
hocket_status hk_exchange_check(hk_exchange *exchange);
/* With a status other than HOCKET_OK, passes this thread's last failure on to the other ranks, and keeps it.
 */
void hk_exchange_close(hk_exchange *exchange, hocket_status status);

#endif
