/* Stands in for any vendor's library, under the name that a test gives it. TEST_FAULT spoils its loading. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int ncclGetVersion(int *code);
int cuDriverGetVersion(int *code);
const char *ucc_get_version_string(void);

__attribute__((constructor)) static void load(void)
{
    const char *fault = getenv("TEST_FAULT");
    puts("a banner on stdout");
    fflush(stdout);
    if (fault)
        raise(strcmp(fault, "hangs") == 0 ? SIGSTOP : SIGKILL);
}

int ncclGetVersion(int *code)
{
    *code = 22304;
    return 0;
}

int cuDriverGetVersion(int *code)
{
    *code = 12040;
    return 0;
}

const char *ucc_get_version_string(void)
{
    return "1.8.0";
}
