/* One rank of a job that a test starts over UCC or MPI. Each plays one scene, and prints a line on how it
 * went. */
#ifndef TEST_RANK_H
#define TEST_RANK_H

#include <hocket.h>
#include <stdbool.h>

typedef struct scene {
    const char *name;
    void (*play)(void);
} scene;

extern hocket_comm *world;
extern int rank, size;
extern const scene data_scenes[], fault_scenes[]; /* each ends in a NULL name */

_Noreturn void give_up(const char *what, const char *file, int line);
#define REQUIRE(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
#define MUST(call) REQUIRE((call) == HOCKET_OK)

double now(void);
hocket_comm *split_into(hocket_comm *parent, int color, const char *backend);
/* An allreduce and a ring of sends, both too large for the native layer to carry, checked to the last
 * element. */
void prove_working(hocket_comm *comm, const char *backend);

#endif
