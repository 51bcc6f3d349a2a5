/* Checks and times schedules beside their task's default. A process for each task runs the default, and forks
   one for each candidate. */
#include "trials.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "child.h"
#include "support.h"
#include "system.h"

enum { MOST_PASSES = 1 << 20, PAIRS_IF_HOPELESS = 2, PAIRS_IF_LONG = 5, MOST_PAIRS = 25 };

static const double SAMPLE_SECONDS = 5e-4; /* a board's timer may tick only once in a microsecond */
static const double LONG_SECONDS = 0.25;
static const double HOPELESS_RATIO = 1.5;

/* A contestant that is ready to run. */
struct loaded {
    entry_point *entry;
    const unsigned char *weights;
    intptr_t passes, stride;
};

/* What the candidates' processes inherit from that of their task. */
static const struct task *task;
static struct loaded standard;
static unsigned char *arena, *initial, *expected;

/* Cold, each pass has its own copy of the weights. */
static struct loaded load(const struct contestant *contestant, intptr_t passes)
{
    size_t bytes = contestant->weight_bytes, copies = task->cold ? (size_t)passes : 1;
    const unsigned char *weights = load_pages(contestant->weights, bytes, copies);
    return (struct loaded){contestant->entry, weights, passes, task->cold ? (intptr_t)bytes : 0};
}

static double sample(const struct loaded *code, intptr_t passes, intptr_t stride)
{
    alarm(task->most_seconds);
    double start = now_in_seconds();
    code->entry(arena, code->weights, passes, stride);
    double seconds = now_in_seconds() - start;
    alarm(0);
    return seconds > 0 ? seconds : 1e-9;
}

static void run_once(const struct loaded *code)
{
    memcpy(arena, initial, task->arena_bytes);
    sample(code, 1, 0);
}

static double time_ratio(const struct loaded *candidate)
{
    double seconds = sample(candidate, candidate->passes, candidate->stride);
    return seconds / sample(&standard, standard.passes, standard.stride);
}

static void write_patch(const char *path, const unsigned char *before, const unsigned char *after)
{
    size_t first = 0, end = task->arena_bytes;
    while (first < end && before[first] == after[first])
        first++;
    while (first < end && before[end - 1] == after[end - 1])
        end--;
    if (first == end)
        return;
    uint64_t offset = first;
    unsigned char *patch = allocate(sizeof offset + end - first, 1);
    memcpy(patch, &offset, sizeof offset);
    memcpy(patch + sizeof offset, after + first, end - first);
    write_file(path, patch, sizeof offset + end - first);
}

static void try_candidate(const void *argument)
{
    const struct contestant *contestant = argument;
    struct loaded candidate = load(contestant, standard.passes);
    run_once(&candidate);
    write_patch(contestant->patch, expected, arena);

    time_ratio(&candidate); /* to fill the caches */
    double ratios[MOST_PAIRS], best = INFINITY, deadline = now_in_seconds() + LONG_SECONDS;
    size_t pairs = 0;
    while (pairs < MOST_PAIRS) {
        best = fmin(best, ratios[pairs++] = time_ratio(&candidate));
        if (pairs >= PAIRS_IF_HOPELESS && best > HOPELESS_RATIO)
            break;
        if (pairs >= PAIRS_IF_LONG && now_in_seconds() > deadline)
            break;
    }
    write_file(contestant->ratios, ratios, pairs * sizeof *ratios);
}

static int has_content(const char *path)
{
    struct stat status;
    return !stat(path, &status) && status.st_size;
}

static void try_task(const void *argument)
{
    task = argument;
    initial = load_pages(task->arena, task->arena_bytes, 1);
    arena = allocate_pages(task->arena_bytes);
    standard = load(task->contestants, 1);
    run_once(&standard);
    expected = memcpy(allocate_pages(task->arena_bytes), arena, task->arena_bytes);

    while (standard.passes < MOST_PASSES && sample(&standard, standard.passes, 0) < SAMPLE_SECONDS)
        standard.passes *= 2;
    if (task->cold && standard.passes > 1)
        standard = load(task->contestants, standard.passes);

    int any_differs = 0;
    for (int n = 1; n < task->count; n++) {
        const struct contestant *candidate = &task->contestants[n];
        run_in_child(candidate->name, task->most_seconds, try_candidate, candidate);
        any_differs |= has_content(candidate->patch);
    }
    if (any_differs)
        write_patch(task->contestants->patch, initial, expected);
}

int main(void)
{
    for (int n = 0; n < task_count; n++)
        run_in_child(tasks[n].contestants->name, tasks[n].most_seconds, try_task, &tasks[n]);
    return 0;
}
