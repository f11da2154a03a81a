#include "job.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MAX_AGREEMENTS = 512, MAX_TEXT = 2048, MAX_LOGS_SHOWN = 8 };
static const double HANG_SECONDS = 100;
static const char RANK_TIMEOUT[] = "60";
/* After one rank fails, the others get this long to say what they saw. */
static const double GRACE_SECONDS = 0.3;
static const double ATTEND_SECONDS = 0.02;

typedef struct shared_board {
    pthread_barrier_t barrier;
    atomic_int posts;
    _Atomic double moved_at;
    int first_wrong;
    atomic_int pids[JOB_MAX_RANKS];
    atomic_bool exited[JOB_MAX_RANKS];
    struct {
        atomic_bool claimed, written;
        char text[MAX_TEXT];
    } agreements[MAX_AGREEMENTS];
} shared_board;

static shared_board *board;
static int this_rank = -1;
static _Thread_local char note[256];

/* ---- Inside a rank ---- */

double job_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static struct timespec to_timespec(double seconds)
{
    time_t whole = (time_t)seconds;
    return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

void job_sleep(double seconds)
{
    struct timespec left = to_timespec(seconds);
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

void job_name_rank(int rank)
{
    this_rank = rank;
}

void job_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
}

void job_fail(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: rank %d: check failed: ", file, line, this_rank);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (note[0])
        fprintf(stderr, "\n  case: %s", note);
    fprintf(stderr, "\n  last error: %s\n", hocket_last_error());
    _exit(1);
}

void job_check_equal(long long got, long long want, const char *what, const char *file, int line)
{
    if (got != want)
        job_fail(file, line, "%s is %lld, not %lld", what, got, want);
}

void job_check_status(hocket_status got, hocket_status want, const char *what, const char *file, int line)
{
    if (got != want)
        job_fail(file, line, "%s is %s, not %s", what, hocket_status_name(got), hocket_status_name(want));
}

static bool in_word(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

void job_check_text(const char *text, const char *words, const char *file, int line)
{
    for (const char *at = text; (at = strstr(at, words)) != NULL; at++)
        if ((at == text || !in_word(at[-1])) && !in_word(at[strlen(words)]))
            return;
    job_fail(file, line, "\"%s\" is not in \"%s\"", words, text);
}

void job_meet(void)
{
    pthread_barrier_wait(&board->barrier);
}

void job_post(void)
{
    board->posts++;
}

int job_posts(void)
{
    return board->posts;
}

bool job_has_posts(int posts)
{
    return board->posts >= posts;
}

void job_await(int posts)
{
    while (!job_has_posts(posts))
        job_sleep(0.001);
}

void job_await_exit(int rank)
{
    while (!board->exited[rank])
        job_sleep(0.001);
}

void job_agree(const char *text)
{
    static int made;
    int turn = made++;
    CHECK(turn < MAX_AGREEMENTS);
    char *first = board->agreements[turn].text;
    if (!atomic_exchange(&board->agreements[turn].claimed, true)) {
        snprintf(first, MAX_TEXT, "%s", text);
        board->agreements[turn].written = true;
    }
    while (!board->agreements[turn].written)
        sched_yield();
    if (strncmp(first, text, MAX_TEXT - 1) != 0)
        FAIL("this rank has \"%s\", but another has \"%s\"", text, first);
}

pid_t job_pid(int rank)
{
    while (board->pids[rank] == 0)
        job_sleep(0.001);
    return board->pids[rank];
}

void job_restart(job_rank *me, const hocket_config *config)
{
    job_meet();
    CHECK_OK(hocket_destroy(me->comm));
    CHECK_OK(hocket_init(config, &me->comm));
    job_meet();
}

const char *job_take_log(void)
{
    static char text[64 * KIB];
    static off_t taken;
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, taken);
    CHECK(length >= 0);
    text[length] = '\0';
    taken += length;
    return text;
}

pid_t job_fork(void)
{
    pid_t parent = getpid();
    fflush(NULL);
    pid_t child = fork();
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(1);
    return child;
}

void job_still_moving(void)
{
    board->moved_at = job_now();
}

void job_pin_to_one_core(job_rank *me)
{
    (void)me;
    cpu_set_t cores;
    CHECK(sched_getaffinity(0, sizeof cores, &cores) == 0);
    for (int core = CPU_SETSIZE - 1; CPU_COUNT(&cores) > 1; core--)
        CPU_CLR(core, &cores);
    CHECK(sched_setaffinity(0, sizeof cores, &cores) == 0);
}

/* ---- Starting a rank ---- */

/* cmocka's handlers would carry a crashed rank on into the next test, and hide a sanitizer's report. */
static const int CRASH_SIGNALS[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};
static struct sigaction handlers_before_cmocka[COUNT_OF(CRASH_SIGNALS)];

__attribute__((constructor)) static void save_crash_handlers(void)
{
    for (size_t i = 0; i < COUNT_OF(CRASH_SIGNALS); i++)
        sigaction(CRASH_SIGNALS[i], NULL, &handlers_before_cmocka[i]);
}

static void restore_signals(void)
{
    for (size_t i = 0; i < COUNT_OF(CRASH_SIGNALS); i++)
        sigaction(CRASH_SIGNALS[i], &handlers_before_cmocka[i], NULL);
    signal(SIGPIPE, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void set_environment(const job *plan, const job_rank *me)
{
    /* putenv keeps the strings. */
    static char settings[1024];
    snprintf(settings, sizeof settings, "HOCKET_RANK=%d HOCKET_SIZE=%d HOCKET_TIMEOUT=%s %s", me->rank,
             me->size, RANK_TIMEOUT, plan->settings ? plan->settings : "");
    char store[512];
    snprintf(store, sizeof store, "file://%s", me->folder);
    setenv("HOCKET_STORE", store, 1);
    unsetenv("HOCKET_SECRET");
    unsetenv("HOCKET_LOG");
    setenv("HOCKET_RECORDS", "off", 1);
    const char *hosts = plan->hosts ? plan->hosts : placement_asked_for();
    placement_take(hosts ? hosts : ONE_HOST, me->rank, me->size);
    for (char *setting = strtok(settings, " "); setting; setting = strtok(NULL, " "))
        putenv(setting);
}

static _Noreturn void be_rank(const job *plan, int rank, const char *folder, const int *logs)
{
    this_rank = rank;
    restore_signals();
    dup2(logs[rank], STDERR_FILENO);
    for (int earlier = 0; earlier <= rank; earlier++)
        close(logs[earlier]);

    job_rank me = {.rank = rank, .size = plan->size, .variant = plan->variant, .folder = folder};
    set_environment(plan, &me);
    if (plan->prepare)
        plan->prepare(&me);
    if (!plan->no_init) {
        CHECK_OK(hocket_init(NULL, &me.comm));
        /* A fault that a test causes must not reach a rank that is still starting. */
        job_meet();
    }
    plan->run(&me);
    CHECK_OK(hocket_destroy(me.comm));
    me.comm = NULL;
    exit(0); /* not _exit: LeakSanitizer runs at exit */
}

/* ---- Watching the ranks ---- */

static bool ended_as_planned(const job *plan, int rank, const siginfo_t *end)
{
    if (rank < 64 && (plan->killed >> rank & 1))
        return end->si_code == CLD_KILLED && end->si_status == SIGKILL;
    return end->si_code == CLD_EXITED && end->si_status == 0;
}

/* Reaps nothing, so that the ids stay ours to kill and the library has to see through zombies. */
static bool watch_ranks(const job *plan, const sigset_t *child_signal)
{
    double deadline = 0;
    job_still_moving();
    bool fine = true;
    for (int running = plan->size; running > 0;) {
        double left = (fine ? board->moved_at + HANG_SECONDS : deadline) - job_now();
        if (left <= 0) {
            if (fine)
                print_error("%d ranks still run after %g s\n", running, HANG_SECONDS);
            return false;
        }
        struct timespec patience = to_timespec(plan->attend ? ATTEND_SECONDS : left);
        sigtimedwait(child_signal, NULL, &patience);
        if (plan->attend)
            plan->attend();
        for (int rank = 0; rank < plan->size; rank++) {
            siginfo_t end = {0};
            if (board->exited[rank] ||
                waitid(P_PID, (id_t)board->pids[rank], &end, WEXITED | WNOHANG | WNOWAIT) != 0 || !end.si_pid)
                continue;
            board->exited[rank] = true;
            running--;
            if (fine && !ended_as_planned(plan, rank, &end)) {
                print_error("rank %d was the first to go wrong: %s %d\n", rank,
                            end.si_code == CLD_EXITED ? "exit code" : "signal", end.si_status);
                board->first_wrong = rank;
                deadline = job_now() + GRACE_SECONDS;
                fine = false;
            }
        }
    }
    return fine;
}

/* This process is a subreaper, so whatever a rank left running is now its child. */
static bool reap_orphans(void)
{
    for (double deadline = job_now() + PROMPT_SECONDS; job_now() < deadline; job_sleep(0.001))
        if (waitpid(-1, NULL, WNOHANG) < 0)
            return true;
    print_error("the job left a process behind\n");
    return false;
}

static void show_logs(const int *logs, int count)
{
    int shown = 0;
    for (int turn = 0; turn < count && shown < MAX_LOGS_SHOWN; turn++) {
        int rank = (board->first_wrong + turn) % count;
        char text[16 * KIB];
        ssize_t length = pread(logs[rank], text, sizeof text, 0);
        if (length > 0) {
            fprintf(stderr, "---- stderr of rank %d ----\n%.*s", rank, (int)length, text);
            shown++;
        }
    }
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static void make_board(int size)
{
    board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(board != MAP_FAILED);
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    assert_int_equal(pthread_barrier_init(&board->barrier, &shared, (unsigned)size), 0);
}

bool job_try(const job *plan)
{
    assert_in_range(plan->size, 1, JOB_MAX_RANKS);
    make_board(plan->size);
    char folder[256];
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/hocket-test-XXXXXX", temporary ? temporary : "/tmp");
    assert_non_null(mkdtemp(folder));
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigset_t child_signal, mask_before;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, &mask_before);

    int logs[JOB_MAX_RANKS];
    int started = 0;
    for (; started < plan->size; started++) {
        logs[started] = memfd_create("stderr", 0);
        fcntl(logs[started], F_SETFL, O_APPEND);
        pid_t pid = logs[started] < 0 ? -1 : job_fork();
        if (pid == 0)
            be_rank(plan, started, folder, logs);
        if (pid < 0) {
            print_error("cannot start rank %d: %s\n", started, strerror(errno));
            break;
        }
        board->pids[started] = pid;
    }

    bool fine = started == plan->size && watch_ranks(plan, &child_signal);
    for (int rank = 0; rank < started; rank++)
        kill(board->pids[rank], SIGKILL);
    for (int rank = 0; rank < started; rank++)
        waitpid(board->pids[rank], NULL, 0);
    fine &= reap_orphans();
    fine = fine && (!plan->judge || plan->judge());
    if (!fine)
        show_logs(logs, started);

    for (int rank = 0; rank < started; rank++)
        close(logs[rank]);
    sigprocmask(SIG_SETMASK, &mask_before, NULL);
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    munmap(board, sizeof *board);
    return fine;
}

void job_run(const job *plan)
{
    if (!job_try(plan))
        fail();
}

void job_test(void **state)
{
    job_run(*state);
}
