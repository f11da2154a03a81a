#include "engine/trace_file.h"

#include "base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BEFORE_BASE "{\"hocketTrace\":1,\"baseTimeNanoseconds\":"
#define AFTER_BASE ",\"displayTimeUnit\":\"ns\",\"traceEvents\":["
#define CLOSING "\n]}\n"
#define DAY (86400 * HK_SECOND)

static hocket_status refuse_foreign_file(void)
{
    return hk_refuse("holds something other than a trace that hocket can add to; remove it, or name another "
                     "file");
}

static hocket_status read_base(hk_trace_file *file)
{
    char opening[160] = "", *rest;
    ssize_t count = pread(file->descriptor, opening, sizeof opening - 1, 0);
    if (count <= 0)
        return count ? hk_fail_errno("cannot be read") : HOCKET_OK;
    if (strncmp(opening, BEFORE_BASE, strlen(BEFORE_BASE)) != 0)
        return refuse_foreign_file();
    file->base = strtoll(opening + strlen(BEFORE_BASE), &rest, 10);
    bool whole = strncmp(rest, AFTER_BASE "\n", strlen(AFTER_BASE "\n")) == 0;
    return whole && file->base >= 0 ? HOCKET_OK : refuse_foreign_file();
}

hocket_status hk_trace_file_open(hk_trace_file *file, const char *path)
{
    /* Hosts that each have a file of their own choose the same base, unless midnight comes between them. */
    file->base = hk_now_utc() / DAY * DAY;
    file->base -= file->base ? DAY : 0;
    file->descriptor = -1;
    struct stat facts;
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return hk_refuse("is not a regular file");
    file->descriptor = hk_descriptor_keep(open(path, O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE));
    if (file->descriptor < 0)
        return hk_fail_errno("cannot be opened");
    if (fcntl(file->descriptor, F_OFD_GETLK, &(struct flock){.l_type = F_WRLCK}) != 0)
        return hk_fail_errno("is on a file system without locks");
    return read_base(file);
}

static bool write_at(const hk_trace_file *file, off_t *offset, const char *bytes, size_t count)
{
    for (ssize_t written; count; bytes += written, *offset += written, count -= (size_t)written)
        if ((written = pwrite(file->descriptor, bytes, count, *offset)) <= 0)
            return false;
    return true;
}

static hocket_status write_opening(const hk_trace_file *file)
{
    char opening[160];
    int length =
        snprintf(opening, sizeof opening, BEFORE_BASE "%lld" AFTER_BASE CLOSING, (long long)file->base);
    if (write_at(file, &(off_t){0}, opening, (size_t)length))
        return HOCKET_OK;
    hocket_status status = hk_fail_errno("cannot be written");
    return ftruncate(file->descriptor, 0) == 0 ? status : hk_failure_prefix("is damaged, and ");
}

/* Finds where the last whole event ends. A writer that was killed may have left half a line. */
static hocket_status find_end(const hk_trace_file *file, off_t size, off_t *end, bool *first)
{
    char tail[HK_TRACE_LONGEST_LINE + sizeof CLOSING];
    off_t start = size > (off_t)sizeof tail ? size - (off_t)sizeof tail : 0;
    ssize_t count = pread(file->descriptor, tail, sizeof tail, start);
    if (count < 0)
        return hk_fail_errno("cannot be read");
    size_t closing = strlen(CLOSING);
    bool closed = (size_t)count > closing && memcmp(tail + count - closing, CLOSING, closing) == 0;
    const char *cut = closed ? tail + count - closing : memrchr(tail, '\n', (size_t)count);
    if (cut && cut > tail && cut[-1] == ',')
        cut--;
    if (!cut || cut == tail || (cut[-1] != '}' && cut[-1] != '['))
        return refuse_foreign_file();
    *end = start + (cut - tail);
    *first = cut[-1] == '[';
    return closed || ftruncate(file->descriptor, *end) == 0 ? HOCKET_OK : hk_fail_errno("cannot be mended");
}

static hocket_status add_while_locked(hk_trace_file *file, const char *events, size_t bytes)
{
    off_t size = lseek(file->descriptor, 0, SEEK_END), end = 0;
    bool first = false;
    hocket_status status = size ? read_base(file) : write_opening(file);
    if (status || (status = find_end(file, lseek(file->descriptor, 0, SEEK_END), &end, &first)))
        return status;
    off_t offset = end;
    size_t comma = first && bytes;
    if (write_at(file, &offset, events + comma, bytes - comma) &&
        write_at(file, &offset, CLOSING, strlen(CLOSING)))
        return HOCKET_OK;
    /* On a full disk, the room that the brackets had is still there. */
    status = hk_fail_errno("cannot be written");
    bool mended = write_at(file, &end, CLOSING, strlen(CLOSING)) && ftruncate(file->descriptor, end) == 0;
    return mended ? status : hk_failure_prefix("may end in half a line, and ");
}

hocket_status hk_trace_file_add(hk_trace_file *file, const char *events, size_t bytes)
{
    while (fcntl(file->descriptor, F_OFD_SETLKW, &(struct flock){.l_type = F_WRLCK}) != 0)
        if (errno != EINTR)
            return hk_fail_errno("cannot be locked");
    hocket_status status = add_while_locked(file, events, bytes);
    fcntl(file->descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    return status;
}
