/* The report for people. */
#include "doctor/report.h"

#include <stdio.h>
#include <string.h>

enum { NAME_WIDTH = 26 };

/* Only printable ASCII goes out, so that no variable or file can move the cursor or forge a line. */
static int print_some(const char *text, size_t length)
{
    int width = 0;
    for (const unsigned char *at = (const unsigned char *)text; length--; at++)
        width += *at >= ' ' && *at <= '~' ? printf("%c", *at) : printf("\\x%02x", *at);
    return width;
}

static int print_plain(const char *text)
{
    return print_some(text, strlen(text));
}

static void print_column(const char *text, int width)
{
    int missing = width - print_plain(text);
    printf("%*s", missing > 1 ? missing : 1, "");
}

static void print_aside(const char *text)
{
    if (!text)
        return;
    fputs("  (", stdout);
    print_plain(text);
    fputs(")", stdout);
}

static void print_fact(const hocket_fact *fact)
{
    fputs("  ", stdout);
    print_column(fact->name, NAME_WIDTH);
    const char *absent = strcmp(fact->topic, "unknown_settings") == 0 ? "value not shown"
                         : strcmp(fact->topic, "settings") == 0       ? "not set"
                                                                      : "none";
    print_plain(fact->value ? fact->value : absent);
    print_aside(fact->source);
    print_aside(fact->detail);
    puts(fact->problem ? "  REFUSED" : "");
}

static void print_facts(const fact_list *facts)
{
    for (const char *topic = NULL; (topic = facts_next_topic(facts, topic));) {
        print_plain(topic_title(topic));
        puts("");
        for (int i = 0; i < facts->count; i++)
            if (strcmp(facts->all[i].topic, topic) == 0)
                print_fact(&facts->all[i]);
        puts("");
    }
}

static int column_width(const topology_row *row)
{
    int name = (int)strlen(row->name);
    return (name > 4 ? name : 4) + 2;
}

static void print_matrix(const topology *layout)
{
    static const char cpus_title[] = "CPU affinity";
    enum { FIRST_WIDTH = 9 };
    const topology_row *rows = layout->rows, *end = rows + layout->row_count;
    size_t longest = strlen(cpus_title);
    printf("  %*s", FIRST_WIDTH, "");
    for (const topology_row *column = rows; column < end; column++) {
        print_column(column->name, column_width(column));
        longest = strlen(column->cpus) > longest ? strlen(column->cpus) : longest;
    }
    print_column(cpus_title, (int)longest + 2);
    puts("NUMA affinity");
    for (const topology_row *row = rows; row < end; row++) {
        printf("  %-*s", FIRST_WIDTH, row->name);
        for (const topology_row *column = rows; column < end; column++)
            print_column(path_words[layout->paths[row - rows][column - rows]].cell, column_width(column));
        print_column(row->cpus, (int)longest + 2);
        puts(row->numa);
    }
}

static void print_devices(const topology *layout)
{
    if (layout->row_count > layout->ranks)
        puts("");
    for (const topology_row *row = layout->rows + layout->ranks; row < layout->rows + layout->row_count;
         row++) {
        printf("  %-8s %-12s", row->name, *row->bus ? row->bus : "not PCI");
        const char *words[] = {row->devices, row->model};
        for (int i = 0; i < 2; i++) {
            fputs(*words[i] ? "  " : "", stdout);
            print_plain(words[i]);
        }
        puts("");
    }
    if (layout->devices_left_out)
        printf("  and %d more devices, which are left out\n", layout->devices_left_out);
}

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

static void print_topology(const topology *layout)
{
    puts("Topology");
    if (*layout->error) {
        printf("  unknown: %s\n\n", layout->error);
        return;
    }
    printf("  %d socket%s, %d NUMA node%s, %d core%s and %d CPU%s, from %s%s\n", layout->packages,
           plural(layout->packages), layout->numa_nodes, plural(layout->numa_nodes), layout->cores,
           plural(layout->cores), layout->cpus, plural(layout->cpus),
           strcmp(layout->source, "machine") == 0 ? "this " : "", layout->source);
    printf("  'hocket run -n %d' would %s\n\n", layout->ranks,
           layout->bound ? "place its ranks like this:" : "not bind its ranks:");
    print_matrix(layout);
    print_devices(layout);
    puts("\n  Legend");
    for (int kind = 0; kind < PATH_KINDS; kind++)
        printf("  %-8s %s\n", path_words[kind].cell, path_words[kind].meaning);
    puts("");
}

/* The rest is a list of algorithms, which only the JSON has. */
static bool is_worth_showing(const char *line)
{
    static const char *const starts[] = {"back end:", "listening:", "waiting:"};
    for (size_t i = 0; i < sizeof starts / sizeof *starts; i++)
        if (strncmp(line, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static void print_test(const self_test *test)
{
    if (test->outcome == TEST_PASSED)
        printf("  %s  passed: %d ranks checked %d calls each, in %.2f s\n", test->transport, test->ranks,
               test->calls, test->seconds);
    else
        printf("  %s  FAILED with %d ranks, after %.2f s\n", test->transport, test->ranks, test->seconds);
    for (const char *line = test->description; *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        if (is_worth_showing(line)) {
            fputs("       ", stdout);
            print_some(line, length);
            puts("");
        }
        line += length;
    }
}

static void print_advice(const doctor_report *report)
{
    puts("Advice");
    if (!report->advice_count)
        puts("  No problem found.");
    for (const advice *each = report->advice; each < report->advice + report->advice_count; each++) {
        printf("  %s: ", level_names[each->level]);
        print_plain(each->problem);
        fputs("\n    ", stdout);
        print_plain(each->remedy);
        puts("");
    }
}

void print_report_text(const doctor_report *report)
{
    print_facts(&report->facts);
    print_topology(&report->topology);
    puts(report->test_count ? "Self-test" : "Self-test\n  not run");
    for (int i = 0; i < report->test_count; i++)
        print_test(&report->tests[i]);
    puts("");
    print_advice(report);
}
