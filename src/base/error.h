/* A failure in words and as data, and this thread's last one. */
#ifndef HK_ERROR_H
#define HK_ERROR_H

#include "base/text.h"

#include <hocket.h>

/* Plain data, so that it can be handed to other ranks. */
typedef struct hk_failure {
    hocket_failure data;
    char text[1536];
} hk_failure;

hk_failure *hk_last_failure(void);

/* Clears this thread's failure, sets its status, and returns its text for the caller to write. */
hk_text hk_failure_start(hocket_status status);
/* Adds a rank to those blamed in this thread's failure. The first gives it its rank, host and pid. */
void hk_failure_blame(int rank, const char *host, int pid);
/* Makes a failure from elsewhere this thread's, trusting none of its lengths, and returns its status. */
hocket_status hk_failure_adopt(const hk_failure *failure);

__attribute__((cold)) void hk_failure_set(hocket_status status, const char *format, ...) HK_PRINTF(2);
/* Adds what errno says, and which limit to raise where one is the cause. */
__attribute__((cold)) void hk_failure_set_errno(const char *format, ...) HK_PRINTF(1);

/* Macros, so that compilers and analysers see that the result is never HOCKET_OK. */
#define hk_fail(status, ...) (hk_failure_set(status, __VA_ARGS__), status)
#define hk_refuse(...) hk_fail(HOCKET_ERR_ARGUMENT, __VA_ARGS__)
#define hk_fail_errno(...) (hk_failure_set_errno(__VA_ARGS__), HOCKET_ERR_SYSTEM)

/* Puts words, such as the name of the call, before this thread's failure. Returns its status. */
__attribute__((cold)) hocket_status hk_failure_prefix(const char *format, ...) HK_PRINTF(1);

#endif
