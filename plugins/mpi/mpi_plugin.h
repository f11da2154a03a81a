#ifndef MPI_PLUGIN_H
#define MPI_PLUGIN_H

#include "host_vendor/host_vendor.h"

#include <hocket_plugin.h>
#include <mpi.h>

/* ---- library.c ---- */

#define MPI_FUNCTIONS(X)         \
    X(MPI_Get_library_version)   \
    X(MPI_Error_string)          \
    X(MPI_Initialized)           \
    X(MPI_Finalized)             \
    X(MPI_Init_thread)           \
    X(MPI_Finalize)              \
    X(MPI_Query_thread)          \
    X(MPI_Is_thread_main)        \
    X(MPI_Comm_rank)             \
    X(MPI_Comm_size)             \
    X(MPI_Comm_test_inter)       \
    X(MPI_Comm_idup)             \
    X(MPI_Comm_create_group)     \
    X(MPI_Comm_free)             \
    X(MPI_Comm_group)            \
    X(MPI_Group_incl)            \
    X(MPI_Group_free)            \
    X(MPI_Comm_get_errhandler)   \
    X(MPI_Comm_set_errhandler)   \
    X(MPI_Errhandler_free)       \
    X(MPI_Test)                  \
    X(MPI_Iprobe)                \
    X(MPI_Comm_create_keyval)    \
    X(MPI_Comm_set_attr)         \
    X(MPI_Isend)                 \
    X(MPI_Irecv)                 \
    X(MPI_Iallreduce)            \
    X(MPI_Ireduce)               \
    X(MPI_Ireduce_scatter_block) \
    X(MPI_Iscan)                 \
    X(MPI_Iexscan)               \
    X(MPI_Ibcast)                \
    X(MPI_Iallgather)            \
    X(MPI_Igather)               \
    X(MPI_Iscatter)              \
    X(MPI_Ialltoall)

typedef struct mpi_table {
#define X(name) __typeof__(name) *(name);
    MPI_FUNCTIONS(X)
#undef X
    /* Open MPI's constants are addresses in its library, so mpi.h's names for them cannot be linked. */
    MPI_Comm world, self, no_comm;
    MPI_Errhandler errors_return;
    MPI_Datatype types[HOCKET_C128 + 1];
    MPI_Op reductions[HOCKET_BXOR + 1];
} mpi_table;

extern const hocket_plugin_host *hocket;
extern mpi_table mpi;

hocket_status load_mpi(char *description, size_t capacity);
hocket_status outcome(const char *function, int result);
/* Refuses a launch from which MPI_Init could not make a world of `ranks`. */
hocket_status check_launcher(int ranks);

#define CALL(function, ...) outcome(#function, mpi.function(__VA_ARGS__))

/* ---- runtime.c ---- */

bool mpi_is_running(void);
/* Starts MPI unless it is running, and then ends it at exit. */
hocket_status require_mpi(const hocket_plugin_site *site);
/* Whether MPI_Finalize has begun, after which any call would abort the process. */
bool mpi_is_ending(void);
/* For a call that the program does not know of, and so cannot keep apart from MPI_Finalize. If the first
 * returns true, the second must follow. */
bool enter_mpi(void);
void leave_mpi(void);
/* These two shorten the wait in MPI_Finalize. */
void note_failure(void);
void note_neighbour(int pid);

/* ---- ops.c ---- */

/* Transfers take the tags below the first. The forming of groups takes those above, where Open MPI would
 * otherwise mix the two up. Both MPIs allow far more than the standard's 32767. */
enum { ALLTOALLV_TAG = 1 << 15, UNUSED_TAG, FIRST_FORMING_TAG, FORMING_TAGS = 1 << 15 };

typedef struct mpi_group {
    MPI_Comm comm;
    int rank, size;
    int thread_level;
    pthread_t opener;
    _Atomic bool aborted;
} mpi_group;

int supports_op(void *group, const hocket_plugin_op *op);
hocket_status post_op(void *group, const hocket_plugin_op *op, void **posted);
hocket_status test_op(void *group, void *posted, int *done);

#endif
