/* PROGRAM bench, which prints the lines of TensorFlow Lite's benchmark_model. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench_flags.h"
#include "commands.h"
#include "inference.h"
#include "model.h"
#include "system.h"

/* The microseconds that each run took. */
struct timings {
    double *values;
    size_t count, room;
};

struct summary {
    double first, average;
};

static void record(struct timings *timings, double microseconds)
{
    if (timings->count == timings->room) {
        timings->room = 2 * timings->room + 64;
        if (!(timings->values = realloc(timings->values, timings->room * sizeof *timings->values)))
            fail("out of memory after %llu runs.", (unsigned long long)timings->count);
    }
    timings->values[timings->count++] = microseconds;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Sorts the timings. */
static struct summary report(struct timings timings)
{
    double *values = timings.values, sum = 0, squares = 0;
    size_t count = timings.count;
    printf("INFO: count=%llu", (unsigned long long)count);
    if (!count) {
        puts("\n");
        return (struct summary){0, 0};
    }
    for (size_t n = 0; n < count; n++)
        sum += values[n];
    double first = values[0], last = values[count - 1], average = sum / (double)count;
    for (size_t n = 0; n < count; n++)
        squares += (values[n] - average) * (values[n] - average);
    qsort(values, count, sizeof *values, ascending);
    if (values[0] == values[count - 1])
        printf(" curr=%.0f%s", last, count > 1 ? "(all same)" : "");
    else
        printf(" first=%.0f curr=%.0f min=%.0f max=%.0f avg=%g std=%.0f", first, last, values[0],
               values[count - 1], average, floor(sqrt(squares / (double)count)));
    printf(" p5=%.0f median=%.0f p95=%.0f\n\n", values[count / 20], values[count / 2],
           values[count - (count + 19) / 20]);
    return (struct summary){first, average};
}

static struct summary time_runs(const struct bench_flags *flags, const struct bytes *inputs, int least_runs,
                                double least_seconds)
{
    printf("INFO: Running benchmark for at least %d iterations and at least %g seconds "
           "but terminate if exceeding %g seconds.\n", least_runs, least_seconds, flags->max_secs);
    fflush(stdout);
    struct timings timings = {0};
    double start = now_in_seconds(), elapsed = 0;
    while (((long long)timings.count < least_runs || elapsed < least_seconds) && elapsed <= flags->max_secs) {
        set_inputs(inputs);
        double before = now_in_seconds();
        infer();
        double after = now_in_seconds();
        record(&timings, round(1e6 * (after - before)));
        double pause = flags->run_frequency > 0 ? start + (double)timings.count / flags->run_frequency - after
                                                : flags->run_delay;
        if (pause > 0)
            sleep_for(pause);
        elapsed = now_in_seconds() - start;
    }
    struct summary summary = report(timings);
    free(timings.values);
    return summary;
}

static void write_outputs(const char *path)
{
    struct bytes all = {NULL, 0};
    size_t room = 0;
    for (int n = 0; n < model.output_count; n++)
        room += model.outputs[n].elements * model.outputs[n].element_bytes;
    all.data = allocate(room, 1);
    for (int n = 0; n < model.output_count; n++) {
        size_t size = output_elements(n) * model.outputs[n].element_bytes;
        memcpy(all.data + all.size, output_values(n), size);
        all.size += size;
    }
    write_file(path, all.data, all.size);
    free(all.data);
}

int bench_command(int count, char **arguments)
{
    puts("INFO: STARTING!");
    struct bench_flags flags = parse_bench_flags(count, arguments);
    if (flags.graph)
        fputs("WARN: --graph is ignored, since this program holds its model.\n", stderr);
    const struct bytes *inputs = bench_inputs(&flags);

    double memory_before = peak_megabytes(), start = now_in_seconds();
    int threads = start_model(flags.num_threads);
    double setup = now_in_seconds() - start, memory_ready = peak_megabytes();
    printf("INFO: Loaded model %s\n", model.source);
    printf("INFO: Using the code for %s on %d thread(s).\n", model.target(), threads);
    printf("INFO: The input model file size (MB): %g\n", (double)model.source_bytes / 1e6);
    printf("INFO: Initialized session in %gms.\n", round(1e6 * setup) / 1e3);
    if (flags.dry_run)
        return 0;

    struct summary warmup = time_runs(&flags, inputs, flags.warmup_runs, flags.warmup_min_secs);
    struct summary timed = time_runs(&flags, inputs, flags.num_runs, flags.min_secs);
    printf("INFO: Inference timings in us: Init: %.0f, First inference: %.0f, Warmup (avg): %g, "
           "Inference (avg): %g\n", 1e6 * setup, warmup.first, warmup.average, timed.average);
    if (memory_before >= 0) {
        printf("INFO: Memory footprint delta from the start of the tool (MB): init=%g overall=%g\n",
               memory_ready - memory_before, peak_megabytes() - memory_before);
        if (flags.report_peak_memory_footprint)
            printf("INFO: Overall peak memory footprint (MB) via periodic monitoring: %g\n",
                   peak_megabytes());
    }
    if (flags.output_filepath && *flags.output_filepath) {
        set_inputs(inputs); /* the flags may have allowed no run at all */
        infer();
        write_outputs(flags.output_filepath);
    }
    return 0;
}
