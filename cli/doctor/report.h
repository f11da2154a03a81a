/* All that `hocket doctor` found, and what to do about it. */
#ifndef CLI_DOCTOR_REPORT_H
#define CLI_DOCTOR_REPORT_H

#include "doctor/facts.h"
#include "doctor/self_test.h"
#include "doctor/topology.h"

/* A job would fail; it may fail or crawl; it matters only to some. */
typedef enum advice_level { LEVEL_ERROR, LEVEL_WARNING, LEVEL_NOTE, LEVELS } advice_level;
extern const char *const level_names[LEVELS];

typedef struct advice {
    advice_level level;
    const char *id; /* for programs */
    char *problem, *remedy;
} advice;

typedef struct doctor_report {
    fact_list facts;
    topology topology;
    bool ranks_given;
    self_test tests[2];
    int test_count;
    advice *advice; /* the gravest first */
    int advice_count;
} doctor_report;

void advise(doctor_report *report);
bool has_error(const doctor_report *report);
void free_advice(doctor_report *report);

void print_report_text(const doctor_report *report);
void print_report_json(const doctor_report *report);

#endif
