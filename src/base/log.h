/* The library's only output: whole lines on stderr. */
#ifndef HK_LOG_H
#define HK_LOG_H

#include "base/text.h"

typedef enum hk_log_level { HK_LOG_OFF, HK_LOG_ERROR, HK_LOG_WARN, HK_LOG_INFO, HK_LOG_DEBUG } hk_log_level;

void hk_log_set_level(hk_log_level level);
/* A negative rank is left out of the line. */
void hk_log(hk_log_level level, int rank, const char *format, ...) HK_PRINTF(3);

#endif
