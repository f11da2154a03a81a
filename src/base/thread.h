#ifndef HK_THREAD_H
#define HK_THREAD_H

#include <pthread.h>
#include <signal.h>

/* Starts a thread on which the program's signals never land. Returns 0 or an errno value. */
static inline int hk_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

#endif
