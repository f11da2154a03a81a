/* A program that starts MPI itself. Usage: with_own_mpi SCENE */
#include <hocket_mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static int rank, size;

static void require(int holds, const char *what, int line)
{
    if (!holds) {
        printf("rank %d: line %d: %s is false; the last error: %s\n", rank, line, what, hocket_last_error());
        exit(1);
    }
}

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define FAILS(call, status, words) REQUIRE((call) == (status) && strstr(hocket_last_error(), words))

/* Sums the world's ranks, both through `comm` and through `same`, which has the same members. */
static void compare(hocket_comm *comm, MPI_Comm same, const char *backend)
{
    int own, ours, theirs;
    hocket_request *request;
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.request = &request;
    MPI_Comm_rank(same, &own);
    REQUIRE(hocket_rank(comm) == own && strstr(hocket_describe(comm), backend));
    REQUIRE(!hocket_allreduce(comm, &rank, &ours, 1, HOCKET_I32, HOCKET_SUM, &opts));
    MPI_Allreduce(&rank, &theirs, 1, MPI_INT, MPI_SUM, same);
    REQUIRE(!hocket_wait(request) && ours == theirs);
}

static int still_aborts(MPI_Comm comm)
{
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(comm, &handler);
    int aborts = handler == MPI_ERRORS_ARE_FATAL;
    MPI_Errhandler_free(&handler);
    return aborts;
}

/* Two groups at once, each in reverse order, while the program listens for anything on the same communicator.
 */
static void adopt(void)
{
    MPI_Comm given, same;
    MPI_Request listening;
    hocket_comm *comm, *part;
    int heard, message = 0, own;
    MPI_Comm_split(MPI_COMM_WORLD, rank == 1, -rank, &given);
    MPI_Comm_dup(given, &same);
    MPI_Comm_rank(given, &own);
    MPI_Irecv(&message, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, given, &listening);
    REQUIRE(!hocket_init_mpi(given, NULL, &comm) && still_aborts(given));
    compare(comm, same, "back end: mpi");
    MPI_Test(&listening, &heard, MPI_STATUS_IGNORE);
    REQUIRE(!heard);
    MPI_Send(&rank, 1, MPI_INT, own, 0, given);
    MPI_Wait(&listening, MPI_STATUS_IGNORE);
    MPI_Comm_free(&given);
    REQUIRE(!hocket_split(comm, 0, own, NULL, &part) && !hocket_destroy(comm));
    compare(part, same, "back end: mpi");
    REQUIRE(!hocket_destroy(part));
}

static void adopt_for(const char *backend)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    hocket_comm *comm;
    config.backend = backend;
    REQUIRE(!hocket_init_mpi(MPI_COMM_WORLD, &config, &comm));
    compare(comm, MPI_COMM_WORLD, backend);
    REQUIRE(!hocket_destroy(comm));
}

static void bad_arguments(void)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    hocket_comm *comm;
    MPI_Comm side, bridge, alone = MPI_COMM_SELF;
    FAILS(hocket_init_mpi(MPI_COMM_NULL, NULL, &comm), HOCKET_ERR_ARGUMENT, "MPI_COMM_NULL");
    MPI_Comm_split(MPI_COMM_WORLD, rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank == 0, 0, &bridge);
    FAILS(hocket_init_mpi(bridge, NULL, &comm), HOCKET_ERR_ARGUMENT, "intracommunicator");
    config.adopt = &alone;
    FAILS(hocket_init_mpi(MPI_COMM_WORLD, &config, &comm), HOCKET_ERR_ARGUMENT, "unset");
    config.backend = "mpi";
    REQUIRE(hocket_init(&config, &comm) &&
            strstr(hocket_last_error(), "rank 0 of 1 in the MPI communicator"));
}

static void *init_on_another_thread(void *unused)
{
    hocket_comm *comm;
    FAILS(hocket_init(NULL, &comm), HOCKET_ERR_UNSUPPORTED, "MPI_THREAD_MULTIPLE");
    return unused;
}

static void wrong_thread(void)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, init_on_another_thread, NULL) == 0 &&
            pthread_join(thread, NULL) == 0);
}

/* Rank 1 comes only once the others have given up, and ends the allgather that they left behind. */
static void one_is_absent(void)
{
    hocket_config config = HOCKET_CONFIG_INIT;
    hocket_comm *comm;
    config.timeout = 0.3;
    if (rank != 1)
        FAILS(hocket_init_mpi(MPI_COMM_WORLD, &config, &comm), HOCKET_ERR_TIMEOUT, "timed out");
    printf("rank %d: done\n", rank);
    for (int peer = 0; peer < size; peer++)
        MPI_Sendrecv_replace(&(int){0}, 1, MPI_INT, peer, 0, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    exit(0);
}

/* MPICH has about 2,000 communicators to give. */
static void out_of_communicators(void)
{
    static MPI_Comm hoard[1 << 16];
    hocket_comm *comm;
    int count = 0;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    while (count < 1 << 16 && MPI_Comm_dup(MPI_COMM_SELF, &hoard[count]) == MPI_SUCCESS)
        count++;
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    FAILS(hocket_init(NULL, &comm), HOCKET_ERR_BACKEND, "failed: Other MPI error");
    REQUIRE(still_aborts(MPI_COMM_WORLD));
    while (count)
        MPI_Comm_free(&hoard[--count]);
}

static void outlive_mpi(void)
{
    hocket_comm *comm, *second;
    int sum;
    REQUIRE(!hocket_init(NULL, &comm) && !hocket_init(NULL, &second));
    compare(comm, MPI_COMM_WORLD, "back end: mpi");
    MPI_Finalize();
    FAILS(hocket_allreduce(comm, &rank, &sum, 1, HOCKET_I32, HOCKET_SUM, NULL), HOCKET_ERR_BACKEND,
          "MPI_Finalize");
    REQUIRE(!hocket_destroy(comm) && !hocket_destroy(second));
    FAILS(hocket_init_mpi(MPI_COMM_WORLD, NULL, &comm), HOCKET_ERR_ARGUMENT, "MPI_Finalize");
}

int main(int argc, char **argv)
{
    const char *scene = argc == 2 ? argv[1] : "";
    hocket_comm *comm;
    int level;
    FAILS(hocket_init_mpi(MPI_COMM_WORLD, NULL, &comm), HOCKET_ERR_ARGUMENT, "MPI_Init");
    MPI_Init_thread(NULL, NULL, strcmp(scene, "multiple") ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE,
                    &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strcmp(scene, "absent") == 0)
        one_is_absent();
    else if (strcmp(scene, "exhausted") == 0)
        out_of_communicators();
    else if (strcmp(scene, "ucc") == 0)
        adopt_for("ucc");
    else if (strcmp(scene, "funneled") == 0)
        wrong_thread();
    else
        bad_arguments();
    adopt();
    adopt_for("native");
    outlive_mpi();
    printf("rank %d: done\n", rank);
    return 0;
}
