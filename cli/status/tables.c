/* One table for each group. In a large one, ranks that do the same share a row. */
#include "status/grid.h"
#include "status/report.h"
#include "status/words.h"

#include <hocket.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS_APART = 8, MOST_ROWS = 16, MOST_RANGE_BYTES = 32 };

/* What a row says of a rank, but for who it is and for how long. */
typedef struct line {
    const member *member;
    char call[CALL_WORDS_BYTES], note[128];
} line;

typedef struct row {
    const line *first;
    size_t count;
} row;

static void add_numbered_call(hk_text *text, const record *owner, const hk_recorded_call *call)
{
    if (call->number)
        hk_text_add(text, "%llu: ", (unsigned long long)call->number);
    add_call(text, owner, call);
}

static bool is_frozen(const member *self)
{
    return self->record->head.flags & HK_RECORD_FROZEN;
}

static bool is_blamed(const group *within, const member *self)
{
    return within->failure && within->failure->head.blamed == self->record->head.rank;
}

static void describe(line *self, const group *within, const member *whom)
{
    self->member = whom;
    hk_text text = hk_text_start(self->call, sizeof self->call);
    if (whom->call) {
        hk_text_add(&text, "%s", whom->activity == IDLE ? "after " : "");
        add_numbered_call(&text, whom->record, whom->call);
    } else if (whom->activity != IN_FLIGHT) {
        hk_text_add(&text, "%s", whom->activity == IDLE ? "after " : "");
        add_safely(&text, whom->record->head.made_by);
    }
    text = hk_text_start(self->note, sizeof self->note);
    hk_text_add(&text, "%s%s%s", is_blamed(within, whom) ? ", blamed" : "", is_frozen(whom) ? ", frozen" : "",
                whom->behind ? ", behind" : "");
    if (whom->waits_in)
        hk_text_add(&text, ", waits in group " HK_RECORD_ID_FORMAT,
                    (unsigned long long)whom->waits_in->head.group);
    if (whom->differs)
        hk_text_add(&text, ", call %llu differs", (unsigned long long)within->differing_call);
    if (whom->record->head.unfinished > (whom->call != NULL))
        hk_text_add(&text, ", %llu calls unfinished", (unsigned long long)whom->record->head.unfinished);
}

static int compare_lines(const line *first, const line *second)
{
    int order = (int)first->member->activity - (int)second->member->activity;
    if (!order)
        order = strcmp(first->call, second->call);
    return order ? order : strcmp(first->note, second->note);
}

static int by_rank(const line *first, const line *second)
{
    return (first->member > second->member) - (first->member < second->member);
}

static int equal_lines_together(const void *one, const void *other)
{
    int order = compare_lines(one, other);
    return order ? order : by_rank(one, other);
}

static int rows_by_rank(const void *one, const void *other)
{
    return by_rank(((const row *)one)->first, ((const row *)other)->first);
}

/* ---- Cells ---- */

typedef struct ranges {
    hk_text *text;
    int count;
    bool cut, whole;
} ranges;

static void add_range(void *context, int first, int last)
{
    ranges *self = context;
    self->cut |= self->text->length > (self->whole ? self->text->capacity - 64 : MOST_RANGE_BYTES);
    if (!self->cut)
        hk_text_add(self->text, first < 0 ? "%s?" : "%s%d", self->count ? "," : "", first);
    if (!self->cut && last > first)
        hk_text_add(self->text, "-%d", last);
    self->count += last - first + 1;
}

static void end_ranges(grid *table, const ranges *self)
{
    if (self->cut)
        hk_text_add(&table->cell, ",... (%d ranks)", self->count);
    grid_next(table);
}

static void add_ranks(grid *table, const row *self, bool in_job)
{
    ranges written = {.text = &table->cell};
    int first = 0, last = 0;
    for (size_t i = 0; i < self->count; i++) {
        const hk_record_head *head = &self->first[i].member->record->head;
        int rank = in_job ? head->job_rank : head->rank;
        bool follows = i && last >= 0 && rank == last + 1;
        if (i && !follows)
            add_range(&written, first, last);
        first = follows ? first : rank;
        last = rank;
    }
    add_range(&written, first, last);
    end_ranges(table, &written);
}

static void add_row(grid *table, const row *self)
{
    const member *first = self->first->member;
    const hk_record_head *head = &first->record->head;
    bool one_host = true;
    int64_t longest = 0;
    for (const line *each = self->first; each < self->first + self->count; each++) {
        one_host &= strcmp(each->member->record->head.host, head->host) == 0;
        longest = each->member->span > longest ? each->member->span : longest;
    }
    add_ranks(table, self, false);
    if (head->parent)
        add_ranks(table, self, true);
    else
        grid_next(table);
    add_safely(&table->cell, one_host ? head->host : "several");
    grid_next(table);
    grid_add(table, self->count > 1 ? "several" : "%d", head->pid);
    grid_add(table, "%s", activity_name(first->activity));
    add_span(&table->cell, longest);
    grid_next(table);
    grid_add(table, "%s", self->first->call);
    grid_add(table, "%s", *self->first->note ? self->first->note + strlen(", ") : "");
}

static void add_unrecorded_row(grid *table, const group *self, bool all)
{
    ranges written = {.text = &table->cell, .whole = all};
    group_each_gap(self, add_range, &written);
    if (!written.count)
        return;
    end_ranges(table, &written);
    for (int column = 1; column < MOST_COLUMNS - 1; column++)
        grid_add(table, "%s", column == 4 ? "no record" : "");
    int blamed = self->failure ? self->failure->head.blamed : -1;
    for (size_t i = 0; i < self->count; i++)
        blamed = is_blamed(self, &self->members[i]) ? -1 : blamed;
    if (blamed >= 0 && written.count > 1)
        hk_text_add(&table->cell, "rank %d is ", blamed);
    grid_add(table, "%s", blamed >= 0 ? "blamed" : "");
}

/* ---- A group ---- */

static void print_heading(FILE *stream, const group *self)
{
    const hk_record_head *head = self->head;
    char words[1024];
    hk_text text = hk_text_start(words, sizeof words);
    hk_text_add(&text, "job " HK_RECORD_ID_FORMAT, (unsigned long long)head->job);
    if (*head->name) {
        hk_text_add(&text, " (");
        add_safely(&text, head->name);
        hk_text_add(&text, ")");
    }
    if (head->parent) {
        hk_text_add(&text, ", group " HK_RECORD_ID_FORMAT " (", (unsigned long long)head->group);
        add_safely(&text, head->made_by);
        hk_text_add(&text, " of " HK_RECORD_ID_FORMAT " at call %llu)", (unsigned long long)head->parent,
                    (unsigned long long)head->parent_call);
    }
    hk_text_add(&text, ": %d rank%s, %s at ", head->size, head->size == 1 ? "" : "s", group_state_name(self));
    if (self->failure)
        add_moment(&text, self->failure, self->failure->head.failed);
    else
        add_moment(&text, self->members->record, head->taken);
    fprintf(stream, "%s\n", words);
    if (self->failure) {
        fprintf(stream, "%s: ", or_unknown(hocket_status_name(self->failure->head.status)));
        print_safely(stream, self->failure->head.failure);
        fputc('\n', stream);
    }
}

static void print_calls(FILE *stream, const record *owner, int wanted)
{
    if (!owner->head.call_count)
        return;
    fprintf(stream, "\n  The last calls of rank %d:\n", owner->head.rank);
    grid table;
    grid_start(&table, (const char *[]){"BEGAN", "STATE", "FOR", "CALL", "NOTE", NULL});
    for (uint32_t i = first_listed_call(owner, wanted); i < owner->head.call_count; i++) {
        const hk_recorded_call *call = &owner->calls[i];
        add_moment(&table.cell, owner, call->began);
        grid_next(&table);
        grid_add(&table, "%s", call_state_name(call));
        add_span(&table.cell, call_span(owner, call));
        grid_next(&table);
        add_numbered_call(&table.cell, owner, call);
        grid_next(&table);
        grid_add(&table, "%s", call->flags & HK_CALL_NONBLOCKING ? "non-blocking" : "");
    }
    grid_print(&table, stream, "  ");
}

static size_t make_rows(row *rows, line *lines, size_t count, bool shared)
{
    size_t row_count = 0;
    if (shared)
        qsort(lines, count, sizeof *lines, equal_lines_together);
    for (size_t i = 0; i < count; i++) {
        if (!shared || !i || compare_lines(&lines[i - 1], &lines[i]) != 0)
            rows[row_count++] = (row){&lines[i], 0};
        rows[row_count - 1].count++;
    }
    qsort(rows, row_count, sizeof *rows, rows_by_rank);
    return row_count;
}

/* Ranks that are in trouble have rows of their own to fill. Returns how many ranks it has left out. */
static size_t drop_excess_rows(row *rows, size_t *count, const group *within)
{
    size_t kept = 0, left_out = 0, seen[2] = {0};
    for (size_t i = 0; i < *count; i++) {
        const member *first = rows[i].first->member;
        bool troubled = first->behind || first->differs || is_frozen(first);
        if (is_blamed(within, first) || seen[troubled]++ < MOST_ROWS)
            rows[kept++] = rows[i];
        else
            left_out += rows[i].count;
    }
    *count = kept;
    return left_out;
}

static void print_group(FILE *stream, const group *self, const report_options *options)
{
    line *lines = resized(NULL, self->count, sizeof *lines);
    row *rows = resized(NULL, self->count, sizeof *rows);
    for (size_t i = 0; i < self->count; i++)
        describe(&lines[i], self, &self->members[i]);
    size_t row_count = make_rows(rows, lines, self->count, !options->all && self->count > MOST_RANKS_APART);
    size_t left_out = options->all ? 0 : drop_excess_rows(rows, &row_count, self);

    print_heading(stream, self);
    grid table;
    grid_start(&table,
               (const char *[]){"RANK", "IN JOB", "HOST", "PID", "STATE", "FOR", "CALL", "NOTE", NULL});
    for (size_t i = 0; i < row_count; i++)
        add_row(&table, &rows[i]);
    add_unrecorded_row(&table, self, options->all);
    grid_print(&table, stream, "  ");
    if (left_out)
        fprintf(stream, "  and %zu more, which --all shows\n", left_out);
    for (size_t i = 0; options->calls && i < row_count; i++)
        print_calls(stream, rows[i].first->member->record, options->calls);
    free(rows);
    free(lines);
}

void report_tables(FILE *stream, const survey *groups, const report_options *options)
{
    for (size_t i = 0; i < groups->count; i++) {
        if (i)
            fputc('\n', stream);
        print_group(stream, &groups->groups[i], options);
    }
}
