/* Runs two builds in turns, on one thread and then on all. A heat leaves a file, "alone" or "together", with:
   - the number of threads, in 64 bits;
   - the results of each build;
   - for each turn and build, doubles for the seconds of an inference and then those of each kernel. */
#include "heats.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "child.h"
#include "support.h"
#include "system.h"

enum { BUILDS = COUNT(race.builds), FEWEST_TURNS = 7, MOST_RUNS_IN_TURN = 255 };
enum { EVENTS_FOR_A_KERNEL = 1024 }; /* a longer loop is judged by its first passes */

static const double TURN_SECONDS = 0.004;

struct heat {
    const char *name;
    int threads;
    double seconds;
};

static const unsigned char *weights, *inputs;
static const struct loaded *_Atomic running;

static void help(int thread)
{
    for (unsigned heard = 0;;) {
        wait_for_bell(&heard);
        const struct loaded *model = running;
        if (model->team)
            model->build->serve(model->team, thread);
    }
}

static size_t row_bytes(const struct build *build)
{
    return (1 + build->kernels) * sizeof(double);
}

static double infer_in_time(struct loaded *model)
{
    running = model;
    alarm(race.most_seconds);
    return infer(model, inputs);
}

/* Divides an inference's time among the kernels as their chunks took it. */
static void profile(struct loaded *model, double *row)
{
    size_t kernels = model->build->kernels;
    row[0] = infer_in_time(model);
    memset(row + 1, 0, kernels * sizeof *row);
    double busy = 0;
    for (size_t thread = 0; thread < model->threads; thread++) {
        const uintptr_t *log = log_of(model, thread), *event = log + 1;
        for (size_t n = 0; n < log[0] && n < model->trace[TRACE_CAPACITY]; n++, event += EVENT_WORDS) {
            row[1 + event[0]] += (double)(event[2] - event[1]);
            busy += (double)(event[2] - event[1]);
        }
    }
    for (size_t kernel = 0; busy && kernel < kernels; kernel++)
        row[1 + kernel] *= row[0] / busy;
}

static int by_total(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Returns the row of the median inference. An untimed one first wins back the caches and cores. */
static const double *take_turn(struct loaded *model, double *rows)
{
    size_t runs = 0, columns = 1 + model->build->kernels;
    infer_in_time(model);
    double deadline = now_in_seconds() + TURN_SECONDS;
    do
        profile(model, rows + runs++ * columns);
    while (runs < MOST_RUNS_IN_TURN && now_in_seconds() < deadline);
    qsort(rows, runs, row_bytes(model->build), by_total);
    return rows + runs / 2 * columns;
}

static void run_heat(const void *argument)
{
    const struct heat *heat = argument;
    FILE *file = fopen(heat->name, "wb");
    if (!file)
        fail("'%s' cannot be written.", heat->name);
    fwrite(&(int64_t){heat->threads}, sizeof(int64_t), 1, file);
    for (int thread = 1; thread < heat->threads; thread++)
        start_thread(help, thread, STACK_BYTES);

    static struct loaded models[BUILDS]; /* the threads outlive this call */
    double *rows[BUILDS];                /* the times of each inference in a turn */
    for (int n = 0; n < BUILDS; n++) {
        const struct build *build = &race.builds[n];
        load(&models[n], build, weights, heat->threads, build->kernels * EVENTS_FOR_A_KERNEL);
        rows[n] = allocate(MOST_RUNS_IN_TURN, row_bytes(build));
        infer_in_time(&models[n]);
        for (int result = 0; result < race.result_count; result++)
            fwrite(models[n].arena + build->results[result].offset, 1, build->results[result].bytes, file);
    }
    double deadline = now_in_seconds() + heat->seconds;
    for (int turn = 0; turn < FEWEST_TURNS || now_in_seconds() < deadline; turn++)
        for (int n = 0; n < BUILDS; n++)
            fwrite(take_turn(&models[n], rows[n]), 1, row_bytes(&race.builds[n]), file);
    if (ferror(file) || fclose(file))
        fail("'%s' cannot be written.", heat->name);
}

int main(void)
{
    weights = load_pages("weights", race.weight_bytes, 1);
    inputs = load_pages("inputs", race.input_bytes, 1);
    int threads = race.threads ? race.threads : usable_cores(), count = threads > 1 ? 2 : 1;
    double seconds = race.seconds / count;
    const struct heat heats[] = {{"alone", 1, seconds}, {"together", threads, seconds}};
    for (int n = 0; n < count; n++)
        run_in_child(heats[n].name, race.most_seconds, run_heat, &heats[n]);
    return 0;
}
