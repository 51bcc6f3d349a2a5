/* A batch of trials, as trials.py describes it. Strings name files in the working folder. */
#ifndef TRIALS_H
#define TRIALS_H

#include <stddef.h>
#include <stdint.h>

typedef void entry_point(void *arena, const void *weights, intptr_t passes, intptr_t stride);

struct contestant {
    const char *name;
    entry_point *entry;
    const char *weights;
    size_t weight_bytes;
    /* A 64-bit offset, and from there on the bytes that turn the default's result into a candidate's, or the
       first arena into the default's result. They stay empty if nothing differs from the default. */
    const char *patch;
    /* Doubles: a candidate's time over the default's, for each pair of samples. */
    const char *ratios;
};

struct task {
    const char *arena;
    size_t arena_bytes;
    int cold;
    unsigned most_seconds; /* for each sample */
    int count;
    const struct contestant *contestants; /* the default first */
};

extern const struct task tasks[];
extern const int task_count;

#endif
