/* Two builds of a model, as heats.py describes them. driver.py defines the ABI. */
#ifndef HEATS_H
#define HEATS_H

#include <stddef.h>
#include <stdint.h>

typedef intptr_t run_function(intptr_t *context);
typedef void serve_function(intptr_t *team, intptr_t thread);

/* A tensor in the arena. */
struct place {
    size_t offset, bytes;
};

struct build {
    run_function *run;
    serve_function *serve; /* null if no kernel is worth sharing */
    size_t weight_table, kernels;
    size_t shared_bytes, scratch_bytes;
    size_t shared_team_words, team_words_each;
    const struct place *inputs, *results;
};

struct race {
    struct build builds[2];
    size_t weight_bytes, input_bytes; /* of the files "weights" and "inputs" */
    int input_count, result_count;
    int threads;           /* or zero for all */
    double seconds;        /* for all heats together */
    unsigned most_seconds; /* for each inference */
};

extern const struct race race;

#endif
