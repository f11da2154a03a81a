/* The record of one rank in one communicator: a head, and then its recent calls. The same bytes serve in a
 * living process and, packed one record after another, in a file. The hocket command reads both, so record.c
 * and record_scan.c need nothing but libc.
 *
 * This is a stored format, little-endian. The head and a call may grow at their ends within a version. */
#ifndef HK_RECORD_H
#define HK_RECORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A transfer that changes line ends or drops the eighth bit spoils it. */
#define HK_RECORD_MAGIC "\x89hkt\r\n\x1a\n"
#define HK_RECORD_SUFFIX ".hocket"
#define HK_RECORD_MEMORY_NAME "hocket-records"
#define HK_RECORD_ID_FORMAT "%012llx"

enum {
    HK_RECORD_VERSION = 1,
    HK_RECORD_CALLS = 128,
    HK_RECORD_KINDS = 48,
    HK_RECORD_STRIDE = 1 << 16, /* between the records in a process's memory; a multiple of any page size */
};

enum { HK_RECORD_HIDDEN, HK_RECORD_STARTING, HK_RECORD_RUNNING, HK_RECORD_FAILED };
enum { HK_RECORD_FROZEN = 1 };
enum { HK_CALL_FINISHED, HK_CALL_UNFINISHED, HK_CALL_FAILED };
enum { HK_CALL_NONBLOCKING = 1, HK_CALL_AWAITED = 2, HK_CALL_LABELLED = 4 };
enum {
    HK_TRAIT_COUNT = 1,
    HK_TRAIT_DTYPE = 2,
    HK_TRAIT_OP = 4,
    HK_TRAIT_ROOT = 8,
    HK_TRAIT_TO = 16,
    HK_TRAIT_FROM = 32,
    HK_TRAIT_REFUSED = 64, /* its label is the reason, which ranks need not share */
};

/* Times are nanoseconds on the rank's monotonic clock. */
typedef struct hk_recorded_call {
    uint64_t serial; /* among all calls of this rank, from 1; 0 while the entry is empty or being written */
    uint64_t number; /* of a collective; otherwise 0 */
    uint64_t count;
    int64_t began, ended;
    int32_t root, tag; /* `root` is the peer, in a send or receive */
    uint8_t kind, dtype, op, flags, state;
    uint8_t unused[11];
    char label[64]; /* a cache line of its own, which a call without one does not touch */
} hk_recorded_call;

/* A record names its kinds of call itself, so that the library's own numbers may change. */
typedef struct hk_recorded_kind {
    char name[23];
    uint8_t traits;
} hk_recorded_kind;

typedef struct hk_record_head {
    char magic[8];
    uint32_t version, head_bytes, call_bytes, call_count;
    uint64_t checksum; /* in a file: of the record's bytes, with this field taken as 0 */
    uint32_t state, flags;
    /* A job is one hocket_init and all groups made from it. Until that returns, `job` and `group` only tell
     * the ranks that are trying to meet from others. */
    uint64_t job, group, parent, parent_call;
    int32_t rank, size, job_rank, pid; /* a rank is -1 until a store has handed it out */
    int64_t made, failed, taken;
    int64_t taken_utc;          /* the moment `taken`, since 1970 */
    uint64_t started, finished; /* the last collective of each sort */
    uint64_t calls, unfinished;
    int32_t status, blamed;
    char host[72], name[64], made_by[24], failure[1536];
    hk_recorded_kind kinds[HK_RECORD_KINDS];
} hk_record_head;

typedef struct hk_record {
    hk_record_head head;
    hk_recorded_call calls[HK_RECORD_CALLS];
} hk_record;

_Static_assert(sizeof(hk_recorded_call) == 128 && sizeof(hk_record_head) == 3008, "the format is fixed");

/* Copies a record that its owner may be writing, keeping only whole calls, oldest first. Returns false if it
 * is hidden, or went away meanwhile. */
bool hk_record_copy(const hk_record *live, hk_record *copy);
/* Sets the checksum of a copy, and returns how many of its bytes go into a file. */
size_t hk_record_seal(hk_record *copy);
uint64_t hk_record_checksum(const void *record, size_t bytes);

/* Visitors get a record that its owner may be writing, and that may be hidden or of another version. */
typedef void hk_record_visitor(void *context, const hk_record *live);
void hk_record_scan_memory(int memory, hk_record_visitor *visit, void *context);
/* Returns false, with errno set, if the kernel does not let this process look into that one. */
bool hk_record_scan_process(int pid, hk_record_visitor *visit, void *context);
/* Whether a signal or a debugger has stopped it. */
bool hk_record_is_frozen(int pid);

#endif
