/* The command line of `hocket doctor`. */
#include "arguments.h"
#include "doctor/machine.h"
#include "doctor/report.h"

#include <stdio.h>

enum { JSON = FIRST_LONG_OPTION, NO_SELF_TEST, TIMEOUT };

static const struct option option_names[] = {{"ranks", required_argument, NULL, 'n'},
                                             {"json", no_argument, NULL, JSON},
                                             {"no-self-test", no_argument, NULL, NO_SELF_TEST},
                                             {"timeout", required_argument, NULL, TIMEOUT},
                                             {"help", no_argument, NULL, 'h'},
                                             {NULL, 0, NULL, 0}};

typedef struct doctor_options {
    int ranks;
    double timeout;
    bool ranks_given, json, self_test, help;
} doctor_options;

static bool take_option(doctor_options *options, const argument *given)
{
    switch (given->code) {
    case 'n':
        options->ranks_given = true;
        return parse_integer(given, 1, HOCKET_MAX_HOST_RANKS, &options->ranks);
    case TIMEOUT:
        return parse_seconds(given, &options->timeout) &&
               (options->timeout > 0 || usage_error(&doctor_command, "--timeout cannot be 0"));
    case JSON:
        options->json = true;
        return true;
    case NO_SELF_TEST:
        options->self_test = false;
        return true;
    case 'h':
        options->help = true;
        return true;
    default:
        return false;
    }
}

static void keep_fact(void *facts, const hocket_fact *fact)
{
    facts_add(facts, fact);
}

static bool examine(doctor_report *report, const doctor_options *options)
{
    static const char *const transports[] = {"shm", "tcp"};
    if (hocket_survey(keep_fact, &report->facts) != HOCKET_OK) {
        fprintf(stderr, "hocket doctor: %s\n", hocket_last_error());
        return false;
    }
    survey_system(&report->facts);
    survey_limits(&report->facts);
    survey_network(&report->facts);
    survey_files(&report->facts, options->timeout);
    survey_backends(&report->facts, options->timeout);
    survey_vendors(&report->facts, options->timeout);
    topology_read(&report->topology, options->ranks, options->timeout);
    for (size_t i = 0; options->self_test && i < sizeof transports / sizeof *transports; i++) {
        self_test *test = &report->tests[report->test_count++];
        /* A rank that is alone would use no transport. */
        *test = (self_test){.transport = transports[i],
                            .ranks = options->ranks > 1 ? options->ranks : 2,
                            .timeout = options->timeout};
        self_test_run(test);
    }
    report->ranks_given = options->ranks_given;
    advise(report);
    return true;
}

static int doctor_main(int argc, char **argv)
{
    doctor_options options = {.ranks = 2, .timeout = 20, .self_test = true};
    argument given = {.command = &doctor_command};
    while (next_argument(&given, argc, argv, ":n:h", option_names))
        if (!take_option(&options, &given))
            return EXIT_USAGE;
    if (options.help) {
        fputs(doctor_command.help, stdout);
        return EXIT_FINE;
    }
    if (optind < argc) {
        usage_error(&doctor_command, "it takes only options, not '%s'", argv[optind]);
        return EXIT_USAGE;
    }
    static doctor_report report;
    bool examined = examine(&report, &options);
    if (examined)
        (options.json ? print_report_json : print_report_text)(&report);
    int code = examined && !has_error(&report) ? EXIT_FINE : EXIT_FAILED;
    free_advice(&report);
    facts_free(&report.facts);
    return code;
}

const command doctor_command = {
    .name = "doctor",
    .summary = "Check this host, and print what a bug report needs",
    .help = "Usage: hocket doctor [OPTIONS]\n"
            "\n"
            "Prints versions, limits, interfaces, back ends, settings and a topology matrix. It then\n"
            "tests shared memory and TCP on loopback, and gives advice for each problem. It contacts\n"
            "no store and no other host, and never prints the secret. The exit code is 1 if a job\n"
            "would fail here.\n"
            "\n"
            "  -n, --ranks N      how many ranks to place and to test, from 1 to 256 (default 2)\n"
            "  --json             print JSON instead of text\n"
            "  --no-self-test     start no ranks\n"
            "  --timeout SECONDS  how long each probe and each self-test may take (default 20)\n"
            "  -h, --help         print this help\n",
    .main = doctor_main,
};
