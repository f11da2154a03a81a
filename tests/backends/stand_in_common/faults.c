#include "stand_in.h"

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define MAX_FUNCTIONS 256
#define MAX_RULES 16

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    char name[64];
    int calls;
} functions[MAX_FUNCTIONS];
static char rules[1024];
static int matches[MAX_RULES];
static atomic_int misuses;

typedef struct rule {
    int rank, call, delay;
    bool hang, kill;
    stand_in_fault fault;
} rule;

static int *calls_of(const char *function)
{
    for (int i = 0; i < MAX_FUNCTIONS; i++) {
        if (!functions[i].name[0])
            snprintf(functions[i].name, sizeof functions[i].name, "%s", function);
        if (strcmp(functions[i].name, function) == 0)
            return &functions[i].calls;
    }
    abort();
}

static bool read_number(const char *field, const char *key, int *value)
{
    if (strncmp(field, key, strlen(key)) != 0)
        return false;
    *value = (int)strtol(field + strlen(key), NULL, 10);
    return true;
}

static rule read_rule(char *fields)
{
    rule read = {.rank = -1};
    for (const char *field; (field = strsep(&fields, ":"));) {
        if (strcmp(field, "hang") == 0) {
            read.hang = true;
        } else if (strcmp(field, "kill") == 0) {
            read.kill = true;
        } else if (strcmp(field, "stall") == 0) {
            read.fault.stall = true;
        } else if (!read_number(field, "rank=", &read.rank) && !read_number(field, "call=", &read.call) &&
                   !read_number(field, "delay=", &read.delay) &&
                   !read_number(field, "error=", &read.fault.error) &&
                   !read_number(field, "async=", &read.fault.async)) {
            fprintf(stderr, "stand-in: STAND_IN_FAULT has no field \"%s\"\n", field);
            abort();
        }
    }
    return read;
}

static rule rule_for(const char *function, int rank)
{
    const char *text = getenv("STAND_IN_FAULT");
    if (strcmp(text ? text : "", rules) != 0) {
        snprintf(rules, sizeof rules, "%s", text ? text : "");
        memset(matches, 0, sizeof matches);
    }
    rule chosen = {0};
    char copy[sizeof rules];
    char *rest = memcpy(copy, rules, strlen(rules) + 1);
    for (int i = 0; rest && i < MAX_RULES; i++) {
        char *fields = strsep(&rest, ";");
        if (strcmp(strsep(&fields, ":"), function) != 0)
            continue;
        rule read = read_rule(fields);
        if (read.rank >= 0 && read.rank != (rank >= 0 ? rank : stand_in_setting("HOCKET_RANK", -1)))
            continue;
        if (++matches[i] == read.call || read.call == 0)
            chosen = read;
    }
    return chosen;
}

stand_in_fault stand_in_enter(const char *function, int rank)
{
    pthread_mutex_lock(&lock);
    ++*calls_of(function);
    rule chosen = rule_for(function, rank);
    pthread_mutex_unlock(&lock);
    if (chosen.delay)
        stand_in_sleep(chosen.delay * 1000);
    if (chosen.kill)
        raise(SIGKILL);
    if (chosen.hang)
        for (;;)
            pause();
    return chosen.fault;
}

int stand_in_calls(const char *function)
{
    pthread_mutex_lock(&lock);
    int calls = *calls_of(function);
    pthread_mutex_unlock(&lock);
    return calls;
}

void stand_in_misuse(const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "stand-in: misuse: %s\n", text);
    misuses++;
    const char *mode = getenv("STAND_IN_MISUSE");
    if (mode && strcmp(mode, "fatal") == 0)
        abort();
}

int stand_in_misuses(void)
{
    return misuses;
}

int stand_in_setting(const char *variable, int otherwise)
{
    const char *text = getenv(variable);
    return text && *text ? (int)strtol(text, NULL, 10) : otherwise;
}

void stand_in_sleep(int microseconds)
{
    struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000L};
    while (nanosleep(&left, &left) != 0) {
    }
}

void *stand_in_new(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        abort();
    return memory;
}

uint64_t stand_in_random(void)
{
    uint64_t value = 0;
    if (getrandom(&value, sizeof value, 0) != sizeof value)
        abort();
    return value;
}
