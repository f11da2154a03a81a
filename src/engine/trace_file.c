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

#define BEFORE_BASE \
    "[{\"ph\":\"M\",\"name\":\"hocket_trace\",\"args\":{\"version\":1,\"baseTimeNanoseconds\":"
#define AFTER_BASE "}}\n"
#define CLOSING "]\n"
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
    bool whole = strncmp(rest, AFTER_BASE, strlen(AFTER_BASE)) == 0;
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

/* Drops the closing bracket, or the half line that a killed writer left. */
static hocket_status reopen(const hk_trace_file *file, off_t *end)
{
    char tail[HK_TRACE_LONGEST_LINE];
    off_t size = lseek(file->descriptor, 0, SEEK_END);
    off_t start = size > (off_t)sizeof tail ? size - (off_t)sizeof tail : 0;
    ssize_t count = pread(file->descriptor, tail, sizeof tail, start);
    if (count < 0)
        return hk_fail_errno("cannot be read");
    bool closed = count > 2 && memcmp(tail + count - 3, "\n" CLOSING, 3) == 0;
    const char *last = memrchr(tail, '\n', (size_t)count - closed);
    if (!last || last == tail || last[-1] != '}')
        return refuse_foreign_file();
    *end = start + (last + 1 - tail);
    return ftruncate(file->descriptor, *end) == 0 ? HOCKET_OK : hk_fail_errno("cannot be written");
}

static hocket_status add_while_locked(hk_trace_file *file, const char *events, size_t bytes)
{
    off_t end = lseek(file->descriptor, 0, SEEK_END);
    hocket_status status = end ? read_base(file) : write_opening(file);
    if (status || !bytes || (status = reopen(file, &end)))
        return status;
    off_t offset = end;
    if (write_at(file, &offset, events, bytes) && write_at(file, &offset, CLOSING, strlen(CLOSING)))
        return HOCKET_OK;
    status = hk_fail_errno("cannot be written");
    bool mended = ftruncate(file->descriptor, end) == 0 && write_at(file, &end, CLOSING, strlen(CLOSING));
    return mended ? status : hk_failure_prefix("lacks its closing bracket, and ");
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
