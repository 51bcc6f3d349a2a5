/* The model with its arena and its threads, which last until the program ends. */
#ifndef INFERENCE_H
#define INFERENCE_H

#include "support.h"

enum { MOST_THREADS = 1024 };

/* Takes a leading `--threads=N` or `--threads N` off the arguments. Returns 0 if there is none. */
int take_threads_flag(int *count, char ***arguments);

/* With `threads` below 1, it uses the number chosen at export. Returns how many it does use. */
int start_model(int threads);

/* Copies one tensor for each input into the arena. An inference overwrites them there. */
void set_inputs(const struct bytes *inputs);
void infer(void);

const void *output_values(int index);
long long output_extent(int index, int axis);
size_t output_elements(int index);

#endif
