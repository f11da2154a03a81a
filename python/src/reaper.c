#include "reaper.h"

#include <pthread.h>
#include <time.h>

/* A callback may wait for another, so a thread that takes a job leaves one more waiting, up to a limit. */
enum { MOST_THREADS = 256, MOST_IDLE = 4, MOST_START_MILLISECONDS = 5000 };

static struct {
    pthread_mutex_t lock;
    pthread_cond_t filled;
    reaper_job *first, *last;
    bool stopped;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER};

/* Under the GIL. */
static int threads, idle, starting;
static bool exiting;
static pthread_t exiting_thread;
static PyObject *start_thread, *thread_body;

void reaper_submit(void *job, hocket_status status)
{
    (void)status;
    pthread_mutex_lock(&queue.lock);
    *(queue.first ? &queue.last->next : &queue.first) = job;
    queue.last = job;
    if (!queue.stopped)
        pthread_cond_signal(&queue.filled);
    pthread_mutex_unlock(&queue.lock);
}

void reaper_stop(void)
{
    pthread_mutex_lock(&queue.lock);
    queue.stopped = true;
    pthread_mutex_unlock(&queue.lock);
}

static reaper_job *take(bool patiently)
{
    pthread_mutex_lock(&queue.lock);
    while (patiently && (!queue.first || queue.stopped))
        pthread_cond_wait(&queue.filled, &queue.lock);
    reaper_job *job = queue.first;
    if (job)
        queue.first = job->next;
    pthread_mutex_unlock(&queue.lock);
    return job;
}

static reaper_job *next_job(void)
{
    reaper_job *job = take(false);
    if (job)
        return job;
    PyThreadState *thread = PyEval_SaveThread();
    job = take(true);
    PyEval_RestoreThread(thread);
    return job;
}

static PyObject *serve(PyObject *self, PyObject *unused)
{
    (void)self, (void)unused;
    starting--;
    while (idle <= MOST_IDLE) {
        reaper_job *job = next_job();
        idle--;
        if (!reaper_start())
            PyErr_Clear(); /* the next job then waits for this one */
        job->run(job);
        idle++;
    }
    idle--;
    threads--;
    return Py_NewRef(Py_None);
}

/* Before Python 3.11.6, a thread that has yet to begin when the interpreter ends crashes the process. */
static void await_starts(void)
{
    for (int waited = 0; starting > 0 && waited < MOST_START_MILLISECONDS; waited++) {
        PyThreadState *thread = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        PyEval_RestoreThread(thread);
    }
}

static PyObject *note_exit(PyObject *self, PyObject *unused)
{
    (void)self, (void)unused;
    exiting = true;
    exiting_thread = pthread_self();
    await_starts();
    return Py_NewRef(Py_None);
}

bool reaper_start(void)
{
    bool too_late = exiting && (!pthread_equal(exiting_thread, pthread_self()) || !Py_IsInitialized());
    if (idle || threads == MOST_THREADS || too_late)
        return true;
    PyObject *started = PyObject_CallFunction(start_thread, "O()", thread_body);
    if (!started)
        return false;
    Py_DECREF(started);
    threads++;
    idle++;
    starting++;
    if (exiting)
        await_starts();
    return true;
}

/* A child has neither the threads nor any part in its parent's calls. */
static void start_afresh(void)
{
    pthread_mutex_init(&queue.lock, NULL);
    pthread_cond_init(&queue.filled, NULL);
    queue.first = NULL;
    threads = idle = starting = 0;
}

static bool watch_exit(void)
{
    static PyMethodDef handler = {"hocket_note_exit", note_exit, METH_NOARGS, NULL};
    PyObject *module = PyImport_ImportModule("atexit");
    PyObject *result =
        module ? PyObject_CallMethod(module, "register", "N", PyCFunction_New(&handler, NULL)) : NULL;
    Py_XDECREF(module);
    Py_XDECREF(result);
    return result != NULL;
}

/* Through _thread, because threading takes locks that a garbage collection may already hold. */
bool reaper_init(void)
{
    static PyMethodDef body = {"hocket_reaper", serve, METH_NOARGS, NULL};
    if (pthread_atfork(NULL, NULL, start_afresh) != 0)
        return PyErr_NoMemory(), false;
    PyObject *module = PyImport_ImportModule("_thread");
    start_thread = module ? PyObject_GetAttrString(module, "start_new_thread") : NULL;
    Py_XDECREF(module);
    return start_thread && (thread_body = PyCFunction_New(&body, NULL)) && watch_exit();
}
