/* Preloaded, this makes every new folder lie on a disk that never answers. */
#include <sys/stat.h>
#include <unistd.h>

int mkdirat(int parent, const char *name, mode_t mode) /* NOLINT(readability-inconsistent-*) */
{
    (void)parent;
    (void)name;
    (void)mode;
    for (;;)
        pause();
}
