/* Kills, freezes or otherwise troubles a random rank at a random moment, in many seeded jobs, and checks what
 * every other rank is told. Most trials sleep through a timeout, so several run at once. */
#include "library/job.h"
#include "stage.h"

#include <getopt.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static const char USAGE[] =
    "usage: load_faults [--trials N] [--seed FIRST] [--at-once N] [--timeout SECONDS] [--within SECONDS]\n";

typedef struct options {
    uint64_t trials, first_seed, at_once;
    double timeout, within;
} options;

typedef struct totals {
    pthread_mutex_t lock;
    uint64_t begun, passed;
    int landings[STEP_KINDS][FAULT_COUNT];
    double lateness[FAULT_COUNT];
    int shrinks, second_faults;
    double shrink_lateness;
} totals;

static void record(totals *all, const story *plot, outcome result, int report)
{
    all->passed += result.fine;
    all->landings[result.landed_in][plot->fault]++;
    all->lateness[plot->fault] = fmax(all->lateness[plot->fault], result.lateness);
    all->shrinks += plot->sequel == SEQUEL_SHRINK;
    all->second_faults += plot->second_fault != FAULT_NONE;
    all->shrink_lateness = fmax(all->shrink_lateness, result.shrink_lateness);
    char text[4 * KIB];
    ssize_t length;
    for (off_t at = 0; !result.fine && (length = pread(report, text, sizeof text, at)) > 0; at += length)
        fwrite(text, 1, (size_t)length, stdout);
    fflush(stdout);
}

static _Noreturn void play_trials(const options *given, totals *all)
{
    pthread_mutex_lock(&all->lock);
    while (all->begun < given->trials) {
        story plot = story_of(given->first_seed + all->begun++, given->timeout);
        pthread_mutex_unlock(&all->lock);
        /* Held back, so that the reports of two trials do not mix. */
        int report = memfd_create("report", 0);
        dup2(report, STDERR_FILENO);
        fprintf(stderr, "\n==== FAILED ");
        story_print(&plot);
        outcome result = stage_play(&plot, given->within);
        pthread_mutex_lock(&all->lock);
        record(all, &plot, result, report);
        close(report);
    }
    pthread_mutex_unlock(&all->lock);
    _exit(0);
}

static void print_totals(const totals *all, const options *given)
{
    printf("\n%-20s", "The victim was in");
    for (int cause = 0; cause < FAULT_COUNT; cause++)
        printf("%8s", FAULT_NAMES[cause]);
    for (int kind = 0; kind < STEP_KINDS; kind++) {
        printf("\n%-20s", step_name(kind));
        for (int cause = 0; cause < FAULT_COUNT; cause++)
            printf("%8d", all->landings[kind][cause]);
    }
    printf("\n%-20s", "Latest error, in s");
    for (int cause = 0; cause < FAULT_COUNT; cause++)
        printf("%8.3f", all->lateness[cause]);
    printf("\n\n%d went on to shrink, %d of them with a second fault; the latest ended %.3f s after it was "
           "due\n",
           all->shrinks, all->second_faults, all->shrink_lateness);
    printf("%llu of %llu trials passed\n", (unsigned long long)all->passed,
           (unsigned long long)given->trials);
}

static bool read_options(int argc, char **argv, options *given)
{
    static const struct option KNOWN[] = {
        {"trials", required_argument, NULL, 'n'},  {"seed", required_argument, NULL, 's'},
        {"at-once", required_argument, NULL, 'j'}, {"timeout", required_argument, NULL, 't'},
        {"within", required_argument, NULL, 'w'},  {0}};
    for (int letter; (letter = getopt_long(argc, argv, "", KNOWN, NULL)) != -1;) {
        if (letter == '?')
            return false;
        char *end;
        double value = strtod(optarg, &end);
        if (end == optarg || *end || !(value >= 0 && value < 1e15))
            return false;
        if (letter == 'w' || letter == 't')
            *(letter == 'w' ? &given->within : &given->timeout) = value;
        else
            *(letter == 'n'   ? &given->trials
              : letter == 's' ? &given->first_seed
                              : &given->at_once) = (uint64_t)value;
    }
    return optind == argc && given->timeout > 0 && given->trials > 0 && given->at_once > 0;
}

int main(int argc, char **argv)
{
    options given = {.trials = 80, .first_seed = 1, .at_once = 12, .timeout = 2, .within = PROMPT_SECONDS};
    if (!read_options(argc, argv, &given)) {
        fputs(USAGE, stderr);
        return 2;
    }
    totals *all = mmap(NULL, sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(all != MAP_FAILED);
    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&all->lock, &shared);
    for (uint64_t i = 0; i < given.at_once && i < given.trials; i++)
        if (job_fork() == 0)
            play_trials(&given, all);
    while (wait(NULL) > 0)
        continue;
    print_totals(all, &given);
    return all->passed != given.trials;
}
