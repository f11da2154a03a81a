/* Memory and streams of the kind under test. The runtime is loaded by name, so that one binary serves real
 * devices and stand-ins. For host memory these are malloc and memcpy, and every stream is NULL. */
#ifndef CONFORMANCE_DEVICE_H
#define CONFORMANCE_DEVICE_H

#include <hocket.h>
#include <stdbool.h>

/* Loads and starts the runtime. */
void device_load(hocket_memory memory);
bool on_device(void);
int device_count(void);
/* Makes device `number` modulo the count this thread's. Everything below then goes there. */
void device_select(int number);
/* What the runtime says is this thread's device. */
int device_current(void);
/* Options of a blocking call on the selected device. */
hocket_opts device_opts(void *stream);

void *device_allocate(size_t bytes);
void device_free(void *memory);
/* Both are done on return, and wait for no stream from device_new_stream. */
void device_write(void *to, const void *from, size_t bytes);
void device_read(void *to, const void *from, size_t bytes);

void *device_new_stream(void);
void device_copy_on(void *stream, void *to, const void *from, size_t bytes);
void device_synchronize(void *stream);

#endif
