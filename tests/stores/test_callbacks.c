/* Stores that the caller supplies. */
#include "base/text.h"
#include "rendezvous/stores.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

typedef struct slot {
    char value[HK_STORE_VALUE_BYTES];
    bool broken;
} slot;

static int set(void *context, const char *key, const char *value)
{
    slot *held = context;
    assert_string_equal(key, "the-key");
    hk_text_copy(held->value, sizeof held->value, value);
    return held->broken ? -1 : 0;
}

static int get(void *context, const char *key, char *value, size_t capacity)
{
    const slot *held = context;
    assert_string_equal(key, "the-key");
    hk_text_copy(value, capacity, held->value);
    return held->broken ? -1 : *value != '\0';
}

static int replace(void *context, const char *key, const char *expected, const char *value)
{
    const slot *held = context;
    if (strcmp(held->value, expected) != 0)
        return 0;
    return set(context, key, value) == 0 ? 1 : -1;
}

static int gather_twice(void *context, const void *own, void *all, size_t bytes)
{
    memcpy(all, own, bytes);
    memcpy((char *)all + bytes, own, bytes);
    return ((slot *)context)->broken ? -1 : 0;
}

static hocket_status open_with(const hocket_config *config, hk_meeting_store **store)
{
    static const hk_settings settings = {.size = 2, .store = "what the config overrides"};
    return hk_stores_open(&(hk_store_request){&settings, config, NULL, HK_FOREVER}, store);
}

static void assert_fails(hocket_status status, hocket_status expected, const char *words)
{
    assert_int_equal(status, expected);
    assert_non_null(strstr(hocket_last_error(), words));
}

static void values_and_failures_pass_through(void **state)
{
    (void)state;
    slot held = {0};
    hocket_config config = HOCKET_CONFIG_INIT;
    config.store_callbacks = &(hocket_store){sizeof(hocket_store), &held, set, get, NULL, replace};
    hk_meeting_store *store;
    char value[HK_STORE_VALUE_BYTES];
    bool yes;
    assert_int_equal(open_with(&config, &store), HOCKET_OK);
    assert_true(!store->get(store, "the-key", value, &yes) && !yes);
    assert_int_equal(store->set(store, "the-key", "one"), HOCKET_OK);
    assert_true(!store->replace(store, "the-key", "", "two", &yes) && !yes);
    assert_true(!store->replace(store, "the-key", "one", "three", &yes) && yes);
    store->remove(store, "the-key");
    assert_true(!store->get(store, "the-key", value, &yes) && yes);
    assert_string_equal(value, "three");
    held.broken = true;
    assert_fails(store->get(store, "the-key", value, &yes), HOCKET_ERR_SYSTEM, "get callback");
    assert_fails(store->set(store, "the-key", "4"), HOCKET_ERR_SYSTEM, "set callback");
    assert_fails(store->replace(store, "the-key", "4", "5", &yes), HOCKET_ERR_SYSTEM, "replace callback");
    store->close(store);
}

static void a_shorter_struct_has_no_replace(void **state)
{
    (void)state;
    hocket_config config = HOCKET_CONFIG_INIT;
    config.store_callbacks = &(hocket_store){offsetof(hocket_store, replace), NULL, set, get, NULL, replace};
    hk_meeting_store *store;
    assert_int_equal(open_with(&config, &store), HOCKET_OK);
    assert_true(store->replace == NULL);
    store->close(store);
}

static void an_allgather_passes_through(void **state)
{
    (void)state;
    slot held = {0};
    hocket_config config = HOCKET_CONFIG_INIT;
    config.allgather = gather_twice;
    config.allgather_context = &held;
    hk_meeting_store *store;
    char all[7] = "";
    assert_int_equal(open_with(&config, &store), HOCKET_OK);
    assert_int_equal(store->allgather(store, "abc", all, 3), HOCKET_OK);
    assert_string_equal(all, "abcabc");
    held.broken = true;
    assert_fails(store->allgather(store, "abc", all, 3), HOCKET_ERR_SYSTEM, "config.allgather");
    store->close(store);
}

enum { THREADS = 3 };
static pthread_barrier_t all_threads;
static char board[THREADS * HK_STORE_VALUE_BYTES];

static int gather_between_threads(void *rank, const void *own, void *all, size_t bytes)
{
    memcpy(board + (size_t) * (int *)rank * bytes, own, bytes);
    pthread_barrier_wait(&all_threads);
    memcpy(all, board, THREADS * bytes);
    pthread_barrier_wait(&all_threads);
    return 0;
}

/* Replaces a rank with the sum of all ranks. */
static void *add_up_ranks(void *rank)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    config.rank = *(int *)rank;
    config.size = THREADS;
    config.allgather = gather_between_threads;
    config.allgather_context = rank;
    hocket_comm *comm;
    if (hocket_init(&config, &comm) || hocket_allreduce(comm, rank, rank, 1, HOCKET_I32, HOCKET_SUM, NULL))
        print_error("%s\n", hocket_last_error());
    hocket_destroy(comm);
    return NULL;
}

static void a_job_starts_on_an_allgather(void **state)
{
    (void)state;
    pthread_t threads[THREADS];
    int ranks[THREADS] = {0, 1, 2};
    pthread_barrier_init(&all_threads, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, add_up_ranks, &ranks[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_memory_equal(ranks, ((int[]){3, 3, 3}), sizeof ranks);
}

static void half_a_store_or_two_are_refused(void **state)
{
    (void)state;
    hocket_config config = HOCKET_CONFIG_INIT;
    hk_meeting_store *store;
    config.store_callbacks = &(hocket_store){.struct_size = sizeof(hocket_store), .set = set};
    assert_fails(open_with(&config, &store), HOCKET_ERR_ARGUMENT, "both set and get");
    config.allgather = gather_twice;
    assert_fails(open_with(&config, &store), HOCKET_ERR_ARGUMENT, "more than one");
    assert_null(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_and_failures_pass_through), cmocka_unit_test(a_shorter_struct_has_no_replace),
        cmocka_unit_test(an_allgather_passes_through),      cmocka_unit_test(a_job_starts_on_an_allgather),
        cmocka_unit_test(half_a_store_or_two_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
