/* hocket_survey's promises to a program. The command's tests check the facts themselves. */
#include <hocket.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static void count_problems(void *context, const hocket_fact *fact)
{
    assert_int_equal(fact->struct_size, sizeof *fact);
    assert_true(fact->topic && *fact->topic && fact->name && *fact->name);
    if (!fact->problem)
        return;
    assert_int_equal(hocket_init(NULL, NULL), HOCKET_ERR_ARGUMENT);
    assert_non_null(strstr(fact->problem, "HOCKET_TIMEOUT is \"soon\""));
    ++*(int *)context;
}

static void a_bad_setting_is_a_fact_and_the_last_error_stays(void **state)
{
    (void)state;
    int problems = 0;
    assert_int_equal(hocket_survey(NULL, NULL), HOCKET_ERR_ARGUMENT);
    clearenv();
    assert_int_equal(hocket_survey(count_problems, &problems), HOCKET_OK);
    assert_int_equal(problems, 0);
    setenv("HOCKET_TIMEOUT", "soon", 1);
    assert_int_equal(hocket_survey(count_problems, &problems), HOCKET_OK);
    assert_int_equal(problems, 1);
    assert_string_equal(hocket_last_error(), "hocket_survey: visit is NULL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_bad_setting_is_a_fact_and_the_last_error_stays)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
