#include "run/merger.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How long an unfinished line is kept back before it is taken for a prompt or a progress bar. */
#define SHOW_AFTER_SECONDS 0.1
/* How long an unfinished line, once shown, may hold up the others. A progress bar never finishes. */
#define LINE_PATIENCE_SECONDS 2.0
#define BAR_PATIENCE_SECONDS 0.1

enum {
    MOST_KEPT_BYTES = 4 << 20,
    /* This much at once is a full stdio buffer. It stops in mid-line by chance, and the rest may be late. */
    BULK_BYTES = 4096,
    NOBODY = -1
};

typedef struct source {
    char *kept;
    size_t length;
    size_t capacity;
    size_t finished; /* how much of it is whole lines */
    size_t fresh;    /* how much came since the last flush */
    double age;      /* of the unfinished line */
    bool bulk;
    bool redraws; /* its last bytes had a carriage return */
    bool ended;
} source;

struct merger {
    merger_sink *sink;
    void *context;
    int ranks;
    bool prefix;
    bool interactive;
    int open_line; /* the source whose unfinished line ends the output, or NOBODY */
    bool others_were_waiting;
    double held_up; /* how long they have waited for that line */
    char last_byte;
    size_t staged_length;
    char staged[MERGER_CHUNK_BYTES];
    source sources[];
};

merger *merger_create(int ranks, bool prefix, bool interactive, merger_sink *sink, void *context)
{
    merger *self = calloc(1, sizeof *self + (size_t)(ranks + 1) * sizeof(source));
    if (!self)
        return NULL;
    self->sink = sink;
    self->context = context;
    self->ranks = ranks;
    self->prefix = prefix;
    self->interactive = interactive;
    self->open_line = NOBODY;
    self->last_byte = '\n';
    return self;
}

static void write_staged(merger *self)
{
    self->sink(self->context, self->staged, self->staged_length);
    self->staged_length = 0;
}

static void stage(merger *self, const char *bytes, size_t length)
{
    if (self->staged_length + length > sizeof self->staged)
        write_staged(self);
    if (length > sizeof self->staged) {
        self->sink(self->context, bytes, length);
    } else {
        memcpy(self->staged + self->staged_length, bytes, length);
        self->staged_length += length;
    }
    self->last_byte = bytes[length - 1];
}

static bool returns_cursor(char byte)
{
    return byte == '\n' || byte == '\r';
}

/* A progress bar draws over its prefix, so it gets a new one after each carriage return. */
static void stage_with_prefix(merger *self, int rank, const char *bytes, size_t length)
{
    char prefix[16];
    size_t prefix_length = (size_t)snprintf(prefix, sizeof prefix, "[%d] ", rank);
    for (size_t start = 0, end; start < length; start = end) {
        for (end = start + 1; end < length && !returns_cursor(bytes[end - 1]); end++) {
        }
        if (self->last_byte == '\n' || (self->last_byte == '\r' && !returns_cursor(bytes[start])))
            stage(self, prefix, prefix_length);
        stage(self, bytes + start, end - start);
    }
}

static void emit(merger *self, int index, const char *bytes, size_t length)
{
    if (self->open_line != NOBODY && self->open_line != index)
        stage(self, "\n", 1);
    if (self->prefix && index < self->ranks)
        stage_with_prefix(self, index, bytes, length);
    else
        stage(self, bytes, length);
    int open_line = self->last_byte == '\n' ? NOBODY : index;
    if (open_line != self->open_line)
        self->held_up = 0;
    self->open_line = open_line;
}

/* `length` covers at least the whole lines. */
static void emit_kept(merger *self, int index, size_t length)
{
    source *from = &self->sources[index];
    if (length == 0)
        return;
    emit(self, index, from->kept, length);
    from->length -= length;
    memmove(from->kept, from->kept + length, from->length);
    from->finished = 0;
    from->age = 0;
}

bool merger_has_room(const merger *self, int index)
{
    return self->sources[index].length + MERGER_CHUNK_BYTES <= MOST_KEPT_BYTES;
}

static bool reserve(source *to, size_t length)
{
    if (to->length + length <= to->capacity)
        return true;
    size_t capacity = 2 * (to->length + length);
    char *grown = realloc(to->kept, capacity);
    if (!grown)
        return false;
    to->kept = grown;
    to->capacity = capacity;
    return true;
}

void merger_add(merger *self, int index, const char *bytes, size_t length)
{
    source *to = &self->sources[index];
    if (!reserve(to, length)) {
        /* A broken line is better than a lost one. */
        emit_kept(self, index, to->length);
        emit(self, index, bytes, length);
        return;
    }
    const char *newline = memrchr(bytes, '\n', length);
    if (newline)
        to->finished = to->length + (size_t)(newline - bytes) + 1;
    memcpy(to->kept + to->length, bytes, length);
    to->length += length;
    to->fresh += length;
    to->bulk = to->fresh >= BULK_BYTES;
    to->redraws = !to->bulk && memchr(bytes, '\r', length);
}

void merger_end(merger *self, int index)
{
    self->sources[index].ended = true;
}

/* Seconds until a source's unfinished line should be shown. */
static double time_until_shown(const merger *self, int index)
{
    const source *from = &self->sources[index];
    if (!merger_has_room(self, index))
        return 0;
    if (from->length == from->finished || (from->bulk && !self->interactive && self->ranks > 1))
        return INFINITY;
    return SHOW_AFTER_SECONDS - from->age;
}

static size_t ready_length(const source *from)
{
    return from->ended ? from->length : from->finished;
}

/* An unfinished line is no reason to break another, unless it may be rank 0 asking a person for input. */
static bool others_are_waiting(const merger *self)
{
    for (int index = 0; index <= self->ranks; index++) {
        const source *other = &self->sources[index];
        bool may_prompt = index == 0 && self->interactive && other->length > 0 && !other->redraws;
        if (index != self->open_line && (ready_length(other) || !merger_has_room(self, index) || may_prompt))
            return true;
    }
    return false;
}

/* Carries on the open line. Returns for how much longer it may hold up the others. */
static double continue_open_line(merger *self)
{
    int index = self->open_line;
    source *owner = &self->sources[index];
    if (owner->length >= BULK_BYTES)
        self->held_up = 0;
    emit_kept(self, index, owner->finished && !owner->ended ? owner->finished : owner->length);
    if (self->open_line == NOBODY || owner->ended)
        return 0;
    if (!others_are_waiting(self))
        return INFINITY;
    return (owner->redraws ? BAR_PATIENCE_SECONDS : LINE_PATIENCE_SECONDS) - self->held_up;
}

static void pass_time(merger *self, double waited)
{
    if (self->others_were_waiting)
        self->held_up += waited;
    for (int index = 0; index <= self->ranks; index++) {
        source *each = &self->sources[index];
        if (each->length > each->fresh)
            each->age += waited;
        each->fresh = 0;
    }
}

/* Returns the seconds until there may be more to write. */
static double emit_all_due(merger *self)
{
    double patience = self->open_line == NOBODY ? 0 : continue_open_line(self);
    if (patience > 0)
        return patience;
    for (int index = 0; index <= self->ranks; index++)
        emit_kept(self, index, ready_length(&self->sources[index]));
    double soonest = INFINITY;
    for (int index = 0; index <= self->ranks; index++) {
        double remaining = time_until_shown(self, index);
        if (remaining <= 0) {
            emit_kept(self, index, self->sources[index].length);
            return 0;
        }
        soonest = fmin(soonest, remaining);
    }
    return soonest;
}

double merger_flush(merger *self, double waited)
{
    pass_time(self, waited);
    double timeout = emit_all_due(self);
    self->others_were_waiting = self->open_line != NOBODY && others_are_waiting(self);
    write_staged(self);
    return timeout;
}
