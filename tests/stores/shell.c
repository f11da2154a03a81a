/* Drives a store with one command a line of input, or one an argument, and answers each with a line.
 * "-" stands for an empty word. SIGUSR1 trips the interrupt hook. */
#include "base/descriptor.h"
#include "base/error.h"
#include "rendezvous/stores.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile sig_atomic_t interrupted;
static hk_settings settings;
static hk_store_request request;
static hk_meeting_store *store;
static char answer[4096];

static void note_signal(int number)
{
    interrupted = number;
}

static int interrupt(void *context)
{
    (void)context;
    return interrupted;
}

static hocket_status open_store(void)
{
    static hocket_config config = HOCKET_CONFIG_INIT;
    config.interrupt = interrupt;
    static hk_launch launch;
    hocket_status status = hk_settings_read(&settings, &config);
    if (status || (status = hk_launch_read(&launch)))
        return status;
    if (launch.launcher && settings.rank == HOCKET_UNSET) {
        settings.rank = launch.rank;
        settings.size = launch.size;
    }
    request = (hk_store_request){&settings, &config, &launch, hk_now() + settings.timeout};
    status = hk_stores_open(&request, &store);
    hk_text_copy(answer, sizeof answer, store ? store->name : "none");
    return status;
}

/* Takes the next numbers from a counter, as handing out ranks does. */
static hocket_status draw(const char *key, long count)
{
    hk_text drawn = hk_text_start(answer, sizeof answer);
    hocket_status status = HOCKET_OK;
    while (count && !status) {
        char last[HK_STORE_VALUE_BYTES], next[24];
        bool found, replaced = false;
        if ((status = store->get(store, key, last, &found)))
            break;
        snprintf(next, sizeof next, "%ld", strtol(last, NULL, 10) + 1);
        status = store->replace(store, key, last, next, &replaced);
        if (replaced)
            hk_text_add(&drawn, --count ? "%s " : "%s", next);
    }
    return status;
}

/* Answers with how many records are right. */
static hocket_status gather(size_t bytes)
{
    enum { MOST_RANKS = 16 };
    uint8_t expected[MOST_RANKS * HK_STORE_VALUE_BYTES], all[sizeof expected] = {0};
    for (size_t i = 0; i < sizeof expected; i++)
        expected[i] = (uint8_t)(i * bytes + i / 251);
    hocket_status status = store->allgather(store, expected + (size_t)settings.rank * bytes, all, bytes);
    int right = 0;
    for (size_t at = 0; at < (size_t)settings.size * bytes; at += bytes)
        right += memcmp(all + at, expected + at, bytes) == 0;
    snprintf(answer, sizeof answer, "%d records", right);
    return status;
}

static hocket_status obey(const char *verb, const char *key, const char *first, const char *second)
{
    hocket_status status = HOCKET_OK;
    bool yes = false;
    if (strcmp(verb, "open") == 0)
        return open_store();
    if (!store)
        return hk_refuse("no store is open");
    if (strcmp(verb, "set") == 0)
        return store->set(store, key, first);
    if (strcmp(verb, "draw") == 0)
        return draw(key, strtol(first, NULL, 10));
    if (strcmp(verb, "gather") == 0)
        return gather(strtoul(key, NULL, 10));
    if (strcmp(verb, "get") == 0) {
        if (!(status = store->get(store, key, answer, &yes)) && !yes)
            hk_text_copy(answer, sizeof answer, "absent");
    } else if (strcmp(verb, "replace") == 0) {
        status = store->replace(store, key, first, second, &yes);
        hk_text_copy(answer, sizeof answer, yes ? "replaced" : "kept");
    } else if (strcmp(verb, "remove") == 0) {
        store->remove(store, key);
    } else {
        store->close(store);
        store = NULL;
    }
    return status;
}

static void run_line(char *line)
{
    const char *words[4];
    for (int i = 0; i < 4; i++) {
        const char *word = strsep(&line, " \n");
        words[i] = word && strcmp(word, "-") != 0 ? word : "";
    }
    hk_text_copy(answer, sizeof answer, "ok");
    hocket_status status = obey(words[0], words[1], words[2], words[3]);
    if (status)
        printf("%s: %s\n", hocket_status_name(status), hocket_last_error());
    else
        printf("%s\n", answer);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESTART}, NULL);
    hk_descriptors_init();
    for (int i = 1; i < argc; i++)
        run_line(argv[i]);
    for (char line[2048]; argc == 1 && fgets(line, sizeof line, stdin);)
        run_line(line);
    if (store)
        store->close(store);
    return 0;
}
