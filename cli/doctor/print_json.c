/* The report for programs. docs/doctor.md gives its shape. */
#include "doctor/report.h"
#include "json.h"

#include <string.h>

/* `before` is the punctuation up to the key. Empty text gives null. */
static void print_member(const char *before, const char *key, const char *text)
{
    printf("%s\"%s\": ", before, key);
    json_string(stdout, text && *text ? text : NULL);
}

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

static void print_topic(const fact_list *facts, const char *topic)
{
    const char *separator = "";
    json_string(stdout, topic);
    fputs(": {", stdout);
    for (const hocket_fact *fact = facts->all; fact < facts->all + facts->count; fact++) {
        if (strcmp(fact->topic, topic) != 0)
            continue;
        printf("%s\n      ", separator);
        json_string(stdout, fact->name);
        print_member(": {", "value", fact->value);
        print_member(", ", "source", fact->source);
        print_member(", ", "detail", fact->detail);
        print_member(", ", "problem", fact->problem);
        fputs("}", stdout);
        separator = ",";
    }
    fputs("}", stdout);
}

static void print_facts(const fact_list *facts)
{
    const char *separator = "";
    fputs("  \"facts\": {", stdout);
    for (const char *topic = NULL; (topic = facts_next_topic(facts, topic)); separator = ",") {
        printf("%s\n    ", separator);
        print_topic(facts, topic);
    }
    puts("},");
}

static void print_row(const topology *layout, int index)
{
    static const char *const kinds[] = {[ROW_RANK] = "rank", [ROW_GPU] = "gpu", [ROW_NIC] = "nic"};
    const topology_row *row = &layout->rows[index];
    print_member(index ? ",\n      {" : "\n      {", "name", row->name);
    print_member(", ", "kind", kinds[row->kind]);
    print_member(", ", "cpus", row->cpus);
    print_member(", ", "numa_nodes", row->numa);
    print_member(", ", "bus", row->bus);
    print_member(", ", "devices", row->devices);
    print_member(", ", "model", row->model);
    fputs(", \"paths\": [", stdout);
    for (int column = 0; column < layout->row_count; column++)
        printf("%s\"%s\"", column ? ", " : "", path_words[layout->paths[index][column]].cell);
    fputs("]}", stdout);
}

static void print_topology(const topology *layout)
{
    if (*layout->error) {
        puts("  \"topology\": null,");
        return;
    }
    print_member("  \"topology\": {\n    ", "source", layout->source);
    printf(", \"sockets\": %d, \"numa_nodes\": %d, \"cores\": %d, \"cpus\": %d,\n", layout->packages,
           layout->numa_nodes, layout->cores, layout->cpus);
    printf("    \"ranks\": %d, \"bound\": %s, \"devices_left_out\": %d,\n    \"rows\": [", layout->ranks,
           boolean(layout->bound), layout->devices_left_out);
    for (int index = 0; index < layout->row_count; index++)
        print_row(layout, index);
    fputs("],\n    \"legend\": {", stdout);
    for (int kind = 0; kind < PATH_KINDS; kind++)
        print_member(kind ? ",\n      " : "\n      ", path_words[kind].cell, path_words[kind].meaning);
    puts("}},");
}

static void print_tests(const doctor_report *report)
{
    fputs("  \"self_tests\": [", stdout);
    for (int i = 0; i < report->test_count; i++) {
        const self_test *test = &report->tests[i];
        print_member(i ? ",\n    {" : "\n    {", "transport", test->transport);
        printf(", \"ok\": %s, \"ranks\": %d, \"calls\": %d, \"seconds\": ",
               boolean(test->outcome == TEST_PASSED), test->ranks, test->calls);
        json_number(stdout, test->seconds);
        print_member(", ", "error", test->error);
        print_member(", ", "description", test->description);
        fputs("}", stdout);
    }
    puts("],");
}

static void print_advice(const doctor_report *report)
{
    fputs("  \"advice\": [", stdout);
    for (int i = 0; i < report->advice_count; i++) {
        const advice *each = &report->advice[i];
        print_member(i ? ",\n    {" : "\n    {", "id", each->id);
        print_member(", ", "level", level_names[each->level]);
        print_member(", ", "problem", each->problem);
        print_member(", ", "remedy", each->remedy);
        fputs("}", stdout);
    }
    puts("]");
}

void print_report_json(const doctor_report *report)
{
    printf("{\n  \"version\": 1,\n  \"ok\": %s,\n", boolean(!has_error(report)));
    print_facts(&report->facts);
    print_topology(&report->topology);
    print_tests(report);
    print_advice(report);
    puts("}");
}
