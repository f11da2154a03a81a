/* Named facts from the library and from this machine, in the order found. */
#ifndef CLI_DOCTOR_FACTS_H
#define CLI_DOCTOR_FACTS_H

#include <hocket.h>
#include <stdbool.h>

typedef struct fact_list {
    hocket_fact *all;
    int count;
} fact_list;

/* These two end the command if memory runs out. */
__attribute__((format(printf, 1, 2))) char *format_text(const char *format, ...);
void *grow(void *array, int count, size_t element_bytes);

/* Copies the text. */
void facts_add(fact_list *facts, const hocket_fact *fact);
void facts_add_value(fact_list *facts, const char *topic, const char *name, const char *value,
                     const char *detail);
void facts_free(fact_list *facts);

/* A fact that is missing reads as one with no value. */
const hocket_fact *facts_find(const fact_list *facts, const char *topic, const char *name);
/* -1 if it has no value, or one that is not a number. */
long long facts_number(const fact_list *facts, const char *topic, const char *name);
/* Ignores letter case, as settings do. */
bool facts_starts(const fact_list *facts, const char *topic, const char *name, const char *prefix);

/* Each topic once, in the order for reading. NULL gives the first, and follows the last. */
const char *facts_next_topic(const fact_list *facts, const char *topic);
const char *topic_title(const char *topic);

#endif
