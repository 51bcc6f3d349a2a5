/* Two builds of a model, as heats.py describes them. */
#ifndef HEATS_H
#define HEATS_H

#include "loaded.h"

struct race {
    struct build builds[2];
    size_t weight_bytes, input_bytes; /* of the files "weights" and "inputs" */
    int result_count;
    int threads;           /* or zero for all */
    double seconds;        /* for all heats together */
    unsigned most_seconds; /* for each inference */
};

extern const struct race race;

#endif
