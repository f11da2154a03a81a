/* A rank that does what each line of its input says, and answers with the status.
 * A line is: VERB NUMBER NUMBER [TEXT], where the text is a label or a group's name. */
#include <hocket.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST = 2048 };

static hocket_comm *comms[MOST];
static hocket_request *requests[MOST];
static int comm_count, in_use, request_count;
static float buffers[MOST + 1][256];

/* Until there is more input. A call's count and label both follow from its number. */
static hocket_status spin(hocket_comm *comm)
{
    char label[HOCKET_MAX_LABEL + 1];
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.label = label;
    hocket_status status = HOCKET_OK;
    for (size_t number = 1; !status && (number % 4096 || !poll(&(struct pollfd){0, POLLIN, 0}, 1, 0));
         number++) {
        size_t count = number % HOCKET_MAX_LABEL + 1;
        memset(label, 'a' + (int)(number % 26), count);
        label[count] = '\0';
        status = hocket_allreduce(comm, buffers[0], buffers[0], count, HOCKET_U8, HOCKET_MAX, &opts);
    }
    return status;
}

static hocket_status call(hocket_comm *comm, const char *verb, int first, int second, const char *label)
{
    hocket_opts opts = HOCKET_OPTS_INIT;
    opts.label = label;
    if (*verb == 'i') {
        opts.request = &requests[request_count++];
        verb++;
    }
    float *buffer = buffers[opts.request ? request_count : 0];
    if (strcmp(verb, "barrier") == 0)
        return hocket_barrier(comm, &opts);
    if (strcmp(verb, "allreduce") == 0)
        return hocket_allreduce(comm, buffer, buffer, (size_t)first, HOCKET_F32, HOCKET_SUM, &opts);
    if (strcmp(verb, "broadcast") == 0)
        return hocket_broadcast(comm, buffer, (size_t)first, HOCKET_I32, second, &opts);
    if (strcmp(verb, "send") == 0)
        return hocket_send(comm, buffer, 1, HOCKET_F32, first, second, &opts);
    if (strcmp(verb, "recv") == 0)
        return hocket_recv(comm, buffer, 1, HOCKET_F32, first < 0 ? HOCKET_ANY_SOURCE : first, second, &opts);
    abort();
}

/* The child lives until the input ends, and says who it is. */
static hocket_status fork_child(void)
{
    if (fork() != 0)
        return HOCKET_OK;
    printf("%d\n", getpid());
    fflush(stdout);
    poll(&(struct pollfd){.fd = STDIN_FILENO}, 1, 60000);
    _exit(0);
}

static hocket_status obey(const char *verb, int first, int second, const char *text)
{
    hocket_comm *comm = comms[in_use];
    hocket_config config = HOCKET_CONFIG_INIT;
    hocket_status status = HOCKET_OK;
    config.group = text;
    config.timeout = second / 1000.0;
    if (strcmp(verb, "init") == 0)
        return hocket_init(&config, &comms[comm_count++]);
    if (strcmp(verb, "split") == 0)
        return hocket_split(comm, first, 0, &config, &comms[comm_count++]);
    if (strcmp(verb, "shrink") == 0)
        return hocket_shrink(comm, NULL, &comms[comm_count++]);
    if (strcmp(verb, "abort") == 0)
        return hocket_abort(comm);
    if (strcmp(verb, "wait") == 0)
        return hocket_wait(requests[first]);
    if (strcmp(verb, "spin") == 0)
        return spin(comm);
    if (strcmp(verb, "fork") == 0)
        return fork_child();
    if (strcmp(verb, "chdir") == 0)
        return text && chdir(text) == 0 ? HOCKET_OK : HOCKET_ERR_SYSTEM;
    if (strcmp(verb, "use") == 0) {
        in_use = first;
    } else if (strcmp(verb, "destroy") == 0) {
        status = hocket_destroy(comm);
        comms[in_use] = NULL;
    } else if (strcmp(verb, "barriers") == 0) {
        while (first-- && !status)
            status = hocket_barrier(comm, NULL);
    } else {
        status = call(comm, verb, first, second, text);
    }
    return status;
}

int main(void)
{
    for (char line[512]; fgets(line, sizeof line, stdin);) {
        line[strcspn(line, "\n")] = '\0';
        char *rest = line, *verb = strsep(&rest, " ");
        int first = rest ? (int)strtol(strsep(&rest, " "), NULL, 10) : 0;
        int second = rest ? (int)strtol(strsep(&rest, " "), NULL, 10) : 0;
        hocket_status status = obey(verb, first, second, rest);
        if (status)
            fprintf(stderr, "%s\n", hocket_last_error());
        puts(hocket_status_name(status));
        fflush(stdout);
    }
    return 0;
}
