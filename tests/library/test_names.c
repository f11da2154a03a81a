/* The names and sizes that bindings and messages rely on. */
#include "call.h"
#include "job.h"
#include "support/oracle.h"

#include <stdio.h>

static void statuses_have_names(void **state)
{
    (void)state;
    static const char *const NAMES[] = {"OK",       "ARGUMENT",    "TIMEOUT", "PEER_LOST", "MISMATCH",
                                        "DEADLOCK", "UNSUPPORTED", "ABORTED", "SYSTEM",    "BACKEND"};
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        assert_string_equal(hocket_status_name((hocket_status)i), NAMES[i]);
    assert_null(hocket_status_name((hocket_status)COUNT_OF(NAMES)));
    assert_null(hocket_status_name((hocket_status)-1));
}

static void types_have_names_and_sizes(void **state)
{
    (void)state;
    static const char *const NAMES[DTYPE_COUNT] = {"i8",     "u8",     "i16",  "u16",  "i32", "u32",
                                                   "i64",    "u64",    "f16",  "bf16", "f32", "f64",
                                                   "f8e4m3", "f8e5m2", "bool", "c64",  "c128"};
    for (int i = 0; i < DTYPE_COUNT; i++) {
        assert_string_equal(hocket_dtype_name((hocket_dtype)i), NAMES[i]);
        assert_int_equal(hocket_dtype_size((hocket_dtype)i), oracle_size((hocket_dtype)i));
    }
    assert_null(hocket_dtype_name((hocket_dtype)DTYPE_COUNT));
    assert_null(hocket_dtype_name((hocket_dtype)-1));
    assert_int_equal(hocket_dtype_size((hocket_dtype)DTYPE_COUNT), 0);
    assert_int_equal(hocket_dtype_size((hocket_dtype)-1), 0);
}

static void reductions_have_names(void **state)
{
    (void)state;
    static const char *const NAMES[OP_COUNT] = {"sum", "prod", "min", "max", "avg", "band", "bor", "bxor"};
    for (int i = 0; i < OP_COUNT; i++)
        assert_string_equal(hocket_op_name((hocket_op)i), NAMES[i]);
    assert_null(hocket_op_name((hocket_op)OP_COUNT));
    assert_null(hocket_op_name((hocket_op)-1));
}

static void the_version_is_the_headers(void **state)
{
    (void)state;
    char version[32];
    snprintf(version, sizeof version, "%d.%d.%d", HOCKET_VERSION_MAJOR, HOCKET_VERSION_MINOR,
             HOCKET_VERSION_PATCH);
    assert_string_equal(hocket_version(), version);
}

static const struct CMUnitTest TESTS[] = {
    cmocka_unit_test(statuses_have_names),
    cmocka_unit_test(types_have_names_and_sizes),
    cmocka_unit_test(reductions_have_names),
    cmocka_unit_test(the_version_is_the_headers),
};

JOB_MAIN(TESTS)
