/* What to measure, as board.py describes it. */
#ifndef TRACING_H
#define TRACING_H

#include "loaded.h"

typedef void probe_function(void *memory, intptr_t steps, intptr_t passes);

struct probe {
    probe_function *function;
    size_t memory_bytes;
    intptr_t steps, passes;
};

struct session {
    struct build build;
    size_t weight_bytes, input_bytes; /* of the files "weights" and "inputs" */
    int threads;                      /* or zero for all */
    int fewest_rounds, most_rounds, most_runs_in_turn;
    double seconds, turn_seconds;
    unsigned most_seconds; /* for each inference */
    int probe_count, most_trials;
    double probe_seconds;
    const struct probe *probes;
};

extern const struct session session;

#endif
