/* The calls that can be timed, and the shape of each one's data. */
#ifndef CLI_BENCH_COLLECTIVES_H
#define CLI_BENCH_COLLECTIVES_H

#include <hocket.h>
#include <stdbool.h>

/* The arguments of one call on one rank. A piece is `count` elements. */
typedef struct call {
    hocket_comm *comm;
    int rank;
    int ranks;
    void *in; /* NULL on a rank that has no input, and likewise `out` */
    void *out;
    size_t count;
    const size_t *counts; /* `count` for each rank */
    hocket_dtype dtype;
    hocket_op op;
    int root;
} call;

/* Whose inputs make up a rank's output. */
typedef enum origin {
    FROM_NOBODY,
    FROM_ROOT,
    FROM_PREVIOUS_RANK,
    FROM_EACH_RANK, /* a piece from each */
    FOLD_OF_ALL,
    FOLD_UP_TO_SELF,
    FOLD_BELOW_SELF
} origin;

/* The factor from algbw to busbw, for n ranks. */
typedef enum traffic {
    TRAFFIC_WHOLE,       /* 1 */
    TRAFFIC_OTHERS,      /* (n - 1) / n */
    TRAFFIC_OTHERS_TWICE /* 2 (n - 1) / n */
} traffic;

typedef struct collective {
    const char *name;
    hocket_status (*run)(const call *);
    origin origin;
    traffic traffic;
    enum { SPLITS_INPUT = 1, ONLY_ROOT_RECEIVES = 2, NO_IN_PLACE = 4 } traits;
} collective;

/* Ends with a NULL name. */
extern const collective collectives[];

bool collective_reduces(const collective *kind);
bool collective_has_root(const collective *kind);
int collective_input_pieces(const collective *kind, int ranks);
int collective_output_pieces(const collective *kind, int ranks);
/* The pieces in the larger of the two, which is the buffer that a size refers to. */
int collective_pieces(const collective *kind, int ranks);
double collective_bus_factor(const collective *kind, int ranks);

#endif
