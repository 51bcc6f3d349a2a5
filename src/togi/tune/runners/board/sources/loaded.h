/* A build of a whole model, as builds.py describes it, run with a log. driver.py defines the ABI. */
#ifndef LOADED_H
#define LOADED_H

#include <stddef.h>
#include <stdint.h>

enum { STACK_BYTES = 1 << 20 }; /* of a helping thread: frames hold only spilled registers */

/* A clock of 32 bits must not wrap round within an inference. */
#define TICK_SECONDS (sizeof(uintptr_t) < 8 ? 1e-7 : 1e-9)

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
    int input_count;
    const struct place *inputs, *results;
};

/* A build that is ready to run. */
struct loaded {
    const struct build *build;
    size_t threads;
    unsigned char *arena;
    intptr_t *team;
    uintptr_t *trace;
    uintptr_t began, ended; /* the ticks round the latest inference */
    intptr_t context[CONTEXT_WORDS];
};

/* Each thread's log has room for `events`. */
void load(struct loaded *model, const struct build *build, const unsigned char *weights, int threads,
          size_t events);

/* Returns its seconds. It rings the bell if there is a team, and copies `inputs`, which it overwrites. */
double infer(struct loaded *model, const unsigned char *inputs);

/* The count of a thread's events, and then the events. */
uintptr_t *log_of(const struct loaded *model, size_t thread);

#endif
