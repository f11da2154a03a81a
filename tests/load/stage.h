/* Plays a story in real processes, and judges it. */
#ifndef TEST_STAGE_H
#define TEST_STAGE_H

#include "story.h"

typedef struct outcome {
    bool fine;
    int landed_in; /* the kind of step that the victim was in */
    /* The longest that a survivor's error came after it was due: after the fault, or else the deadline. */
    double lateness;
    double shrink_lateness; /* likewise: after the last survivor joined, or else the deadline */
} outcome;

/* An error may come `within` seconds after it is due. What went wrong goes to stderr. */
outcome stage_play(const story *plot, double within);

#endif
