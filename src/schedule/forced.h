/* HOCKET_ALGORITHM: reading it, and holding it against the job. */
#ifndef HK_FORCED_H
#define HK_FORCED_H

#include "base/settings.h"
#include "engine/comm.h"

/* Sets what the user chose in `tuning`. Refuses a bad value, and one that HOCKET_CUSTOM_ALLREDUCE
 * contradicts. */
hocket_status hk_forced_read(const hk_settings *settings, hk_tuning *tuning);
/* One text for all values that mean the same. It fits hk_settings.algorithm, and reads back. */
void hk_forced_text(const hk_tuning *tuning, hk_text *text);
/* UNSUPPORTED if a communicator of this size, which is spread or not, cannot honour the choices. */
hocket_status hk_forced_check(const hk_tuning *tuning, int size, bool spread);

#endif
