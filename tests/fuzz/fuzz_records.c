/* The files that `hocket status` reads. The input says how to damage the records of a small job, which are
 * then sealed so that the checksum lets them in, and how to damage the file that they make. */
#include "fuzz/harness.h"
#include "status/report.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_RECORDS = 12, CALLS = 3, LARGEST_GROUP = 4096 };

static size_t make_record(fuzz_input *input, int rank, int size, char *file)
{
    static hk_record made;
    made.head = (hk_record_head){.version = HK_RECORD_VERSION,
                                 .head_bytes = sizeof made.head,
                                 .call_bytes = sizeof *made.calls,
                                 .call_count = CALLS,
                                 .state = HK_RECORD_RUNNING,
                                 .rank = rank,
                                 .size = size,
                                 .taken = 2000000000,
                                 .started = CALLS,
                                 .kinds = {{"barrier", 0}, {"all", 15}, {"recv", 35}, {"refused", 64}}};
    memcpy(made.head.magic, HK_RECORD_MAGIC, sizeof made.head.magic);
    for (int i = 0; i < CALLS; i++)
        made.calls[i] = (hk_recorded_call){.number = i + 1, .kind = i, .state = i == CALLS - 1};
    input_damage(input, &made.head, offsetof(hk_record_head, failure) + 16);
    input_damage(input, made.calls, CALLS * sizeof *made.calls);
    /* Listing the ranks that a huge group lacks would take all the time. */
    if (made.head.size > LARGEST_GROUP && made.head.size <= HOCKET_MAX_RANKS)
        made.head.size = LARGEST_GROUP;
    size_t bytes = sizeof made.head + CALLS * sizeof *made.calls;
    made.head.checksum = hk_record_checksum(&made, bytes);
    memcpy(file, &made, bytes);
    return bytes;
}

static void check_reports(record_set *set, const report_options *options)
{
    char *words;
    size_t length;
    survey groups = survey_make(set);
    FILE *stream = open_memstream(&words, &length);
    report_tables(stream, &groups, options);
    fflush(stream);
    for (char *line = words, *end; (end = strchr(line, '\n')) != NULL; line = end + 1) {
        *end = '\0';
        REQUIRE(is_plain_text(line));
    }
    REQUIRE(!length == !set->count);
    report_json(stream, &groups, options);
    fclose(stream);
    free(words);
    survey_free(&groups);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char file[MOST_RECORDS * sizeof(hk_record)];
    fuzz_input input = {data, size};
    int count = 1 + input_byte(&input) % MOST_RECORDS, choices = input_byte(&input);
    size_t bytes = 0;
    for (int rank = 0; rank < count; rank++)
        bytes += make_record(&input, rank, count + 1, file + bytes);
    input_damage(&input, file, bytes);
    bytes -= input_byte(&input);

    record_set set = {0};
    FILE *stream = fmemopen(file, bytes, "rb");
    const char *fault = records_read(&set, stream);
    fclose(stream);
    REQUIRE(fault ? is_plain_text(fault) : set.count > 0);
    check_reports(&set, &(report_options){.all = choices & 1, .calls = choices >> 1});
    records_free(&set);
    return 0;
}
