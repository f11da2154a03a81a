#include "checks.h"
#include "reduce/reduce.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void run_check(void **state)
{
    assert_true(((const check *)*state)->passes());
}

int main(void)
{
    for (int i = 0; hk_kernels_available(i); i++)
        print_message("kernel set: %s\n", hk_kernels_available(i)->name);
    struct CMUnitTest tests[CHECK_COUNT];
    for (int i = 0; i < CHECK_COUNT; i++)
        tests[i] = (struct CMUnitTest){checks[i].name, run_check, NULL, NULL, (void *)&checks[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
