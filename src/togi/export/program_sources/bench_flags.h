/* The command line of TensorFlow Lite's benchmark_model. */
#ifndef BENCH_FLAGS_H
#define BENCH_FLAGS_H

#include <stdbool.h>

#include "support.h"

struct bench_flags {
    int num_threads, num_runs, warmup_runs;
    double min_secs, max_secs, warmup_min_secs, run_delay, run_frequency;
    bool dry_run, verbose, report_peak_memory_footprint;
    char *graph, *output_filepath;
    char *input_layer, *input_layer_shape, *input_layer_value_range, *input_layer_value_files;
};

/* Echoes what was given, as benchmark_model does. */
struct bench_flags parse_bench_flags(int count, char **arguments);

/* A tensor for each input: from a file where the flags name one, and otherwise random. */
struct bytes *bench_inputs(const struct bench_flags *flags);

#endif
