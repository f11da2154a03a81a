/* Users' values, without the secret or a password, for text that may be pasted into a public report. */
#ifndef HK_REDACT_H
#define HK_REDACT_H

#include "base/text.h"

#include <stdbool.h>

#define HK_REDACTED "***"

/* Whether `value` holds HOCKET_SECRET's value, or an assignment to it that was quoted into the wrong place.
 */
bool hk_holds_secret(const char *value);
/* Adds the value of the setting `name`, cut short if it is long. Returns whether any of it was hidden. */
bool hk_text_add_redacted(hk_text *text, const char *name, const char *value);

#endif
