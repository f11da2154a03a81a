/* Finds the mean of the numbers 0 to 999 by gradient descent, and finishes although a rank is killed on the
 * way.
 *
 *     hocket run -n 4 --keep-going example_recover */
#include <hocket.h>
#include <signal.h>
#include <stdio.h>

enum { SAMPLES = 1000, STEPS = 40, UNLUCKY_RANK = 2, UNLUCKY_STEP = 10 };

typedef struct progress {
    double step, mean;
} progress;

/* The samples are dealt out afresh at each step, so the work of a lost rank goes to the others. */
static hocket_status take_step(hocket_comm *comm, progress *state)
{
    double gradient = 0;
    for (int sample = hocket_rank(comm); sample < SAMPLES; sample += hocket_size(comm))
        gradient += state->mean - sample;
    hocket_status status = hocket_allreduce(comm, &gradient, &gradient, 1, HOCKET_F64, HOCKET_SUM, NULL);
    if (status == HOCKET_OK)
        *state = (progress){state->step + 1, state->mean - gradient / SAMPLES / 2};
    return status;
}

/* Some survivors may have finished the step that failed on others, so all take over one rank's state. */
static hocket_status recover(hocket_comm **comm, progress *state)
{
    for (;;) {
        printf("rank %d: %s\n", hocket_rank(*comm), hocket_last_error());
        hocket_comm *survivors;
        hocket_status status = hocket_shrink(*comm, NULL, &survivors);
        if (status != HOCKET_OK)
            return status;
        hocket_destroy(*comm);
        *comm = survivors;
        progress agreed = *state; /* the output of a call that fails is undefined */
        if (hocket_broadcast(survivors, &agreed, 2, HOCKET_F64, 0, NULL) == HOCKET_OK) {
            *state = agreed;
            return HOCKET_OK;
        }
    }
}

int main(void)
{
    hocket_comm *comm;
    hocket_status status = hocket_init(NULL, &comm);
    int first_rank = hocket_rank(comm);
    progress state = {0};
    while (status == HOCKET_OK && state.step < STEPS) {
        if (first_rank == UNLUCKY_RANK && state.step == UNLUCKY_STEP)
            raise(SIGKILL);
        if (take_step(comm, &state) != HOCKET_OK)
            status = recover(&comm, &state);
    }
    if (status == HOCKET_OK)
        printf("rank %d, now %d of %d: the mean is %.3f\n", first_rank, hocket_rank(comm), hocket_size(comm),
               state.mean);
    else
        fprintf(stderr, "%s\n", hocket_last_error());
    hocket_destroy(comm);
    return status != HOCKET_OK;
}
