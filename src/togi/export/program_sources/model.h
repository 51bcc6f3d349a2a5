/* What the program knows of its model. togi writes the definition of `model` at export. */
#ifndef MODEL_H
#define MODEL_H

#include <stddef.h>
#include <stdint.h>

enum kind { KIND_BOOL, KIND_SIGNED, KIND_UNSIGNED, KIND_FLOAT };

struct tensor {
    const char *name;
    const char *type;
    enum kind kind;
    size_t element_bytes;
    int rank;
    const int64_t *shape; /* the largest, where the data decides it */
    size_t elements;
};

/* Random values are whole numbers from `low` to `high`. Floats ignore this and lie in [-0.5, 0.5). */
struct range {
    int64_t low, high;
};

struct answer {
    const unsigned char *values;
    size_t elements;
    double tolerance;
};

struct model {
    const char *source;
    size_t source_bytes;
    int input_count, output_count;
    const struct tensor *inputs, *outputs;

    const struct range *ranges;   /* for each input, values that the model accepts */
    const struct answer *answers; /* for each output, its value for those; null if none is known */

    /* From a TFLite file's metadata, and null where it has none. */
    const float *mean, *deviation; /* for each of the first input's channels */
    const char *const *labels;     /* for each of the first output's elements */

    int default_threads; /* 0 for one on each core */
    int most_threads;
    size_t (*arena_bytes)(int threads);
    size_t (*team_bytes)(int threads);
    size_t alignment, stack_bytes;

    const char *(*target)(void);
    const char *(*missing_feature)(int index);
    void *(*input)(void *arena, int index);
    const void *(*output)(const void *arena, int index);
    int64_t (*output_extent)(const void *arena, int index, int axis);
    const char *(*message)(int status);
    void (*team_init)(void *team, int threads, void (*give_way)(void));
    int (*run_with)(void *arena, void *team);
    void (*serve)(void *team, int thread);
};

extern const struct model model;

#endif
