/* `hocket status`: who is in which call, in live jobs or in the files that failed ones left. */
#include "arguments.h"
#include "status/report.h"
#include "status/sources.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { ALL = FIRST_LONG_OPTION, CALLS, GROUP, JOB, JSON, PID, SAVE };

static const struct option option_names[] = {{"all", no_argument, NULL, ALL},
                                             {"calls", required_argument, NULL, CALLS},
                                             {"group", required_argument, NULL, GROUP},
                                             {"job", required_argument, NULL, JOB},
                                             {"json", no_argument, NULL, JSON},
                                             {"pid", required_argument, NULL, PID},
                                             {"save", required_argument, NULL, SAVE},
                                             {"help", no_argument, NULL, 'h'},
                                             {NULL, 0, NULL, 0}};

typedef struct status_options {
    report_options report;
    bool json, help;
    const char *job, *group, *save;
    int *pids, pid_count;
    char **paths;
} status_options;

static bool parse_id(const argument *given, const char **id)
{
    *id = given->value;
    return (**id && !(*id)[strspn(*id, "0123456789abcdefABCDEF")]) ||
           usage_error(&status_command, "%s takes an id as the tables show it, or its first digits, not '%s'",
                       given->name, *id);
}

static bool parse_option(status_options *options, const argument *given)
{
    switch (given->code) {
    case ALL:
        return options->report.all = true;
    case CALLS:
        return parse_integer(given, 0, INT_MAX, &options->report.calls);
    case GROUP:
        return parse_id(given, &options->group);
    case JOB:
        return parse_id(given, &options->job);
    case JSON:
        return options->json = true;
    case PID:
        return parse_integer(given, 1, INT_MAX, &options->pids[options->pid_count++]);
    case SAVE:
        options->save = given->value;
        return *given->value || usage_error(&status_command, "--save needs a folder");
    case 'h':
        return options->help = true;
    default:
        return false;
    }
}

static bool parse_options(status_options *options, int argc, char **argv)
{
    argument given = {.command = &status_command};
    while (next_argument(&given, argc, argv, ":h", option_names))
        if (!parse_option(options, &given))
            return false;
    options->paths = argv + optind;
    if (options->save && (options->json || options->report.all || options->report.calls))
        return usage_error(&status_command, "--save shows nothing, so it takes no --json, --all or --calls");
    return true;
}

static bool gather(record_set *set, const status_options *options)
{
    bool fine = *options->paths || options->pid_count || gather_host(set);
    for (int i = 0; i < options->pid_count; i++)
        fine &= gather_process(set, options->pids[i]);
    for (char **path = options->paths; *path; path++)
        fine &= gather_path(set, *path);
    return fine;
}

static const char *why_nothing(const status_options *options, size_t gathered)
{
    if (gathered)
        return "No job or group has that id.";
    return options->pid_count
               ? "No such process is in a job."
               : "No job of this user is running on this host. To see one that failed, name the "
                 "folder that its log gives.";
}

/* Returns whether any group has failed. */
static bool show(record_set *set, const status_options *options)
{
    survey groups = survey_make(set);
    (options->json ? report_json : report_tables)(stdout, &groups, &options->report);
    bool failed = false;
    for (size_t i = 0; i < groups.count; i++)
        failed |= group_has_failed(&groups.groups[i]);
    survey_free(&groups);
    return failed;
}

static int carry_out(const status_options *options)
{
    record_set set = {0};
    bool fine = gather(&set, options), failed = false;
    size_t gathered = set.count;
    records_filter(&set, options->job, options->group);
    if (!set.count && fine && !options->json)
        puts(why_nothing(options, gathered));
    else if (!options->save)
        failed = show(&set, options);
    else if (set.count)
        fine &= save_records(&set, options->save);
    records_free(&set);
    return !fine ? EXIT_USAGE : failed ? EXIT_FAILED : EXIT_FINE;
}

static int status_main(int argc, char **argv)
{
    status_options options = {.job = "", .group = "", .pids = resized(NULL, (size_t)argc, sizeof(int))};
    int code = parse_options(&options, argc, argv) ? EXIT_FINE : EXIT_USAGE;
    if (!code && options.help)
        fputs(status_command.help, stdout);
    else if (!code)
        code = carry_out(&options);
    free(options.pids);
    return code;
}

const command status_command = {
    .name = "status",
    .summary = "Show who is in which call, in a live job or a failed one",
    .help = "Usage: hocket status [OPTIONS] [FILE|FOLDER...]\n"
            "\n"
            "Shows each rank's call, for how long it has been there, and who is behind. Without a\n"
            "file it shows this user's live jobs on this host. Files from many hosts are merged.\n"
            "The exit code is 1 if a job has failed, and 2 if a file cannot be read.\n"
            "\n"
            "  --calls N      also list the last N calls; a rank keeps 128 for each group\n"
            "  --all          give every rank its own row, however large the group\n"
            "  --job ID       only this job; the first digits of its id are enough\n"
            "  --group ID     only this group\n"
            "  --pid PID      look only at this process; may be repeated\n"
            "  --save FOLDER  write the records to a new file there, instead of showing them\n"
            "  --json         print JSON instead of tables\n"
            "  -h, --help     print this help\n",
    .main = status_main,
};
