#include "loaded.h"

#include <string.h>

#include "child.h"
#include "system.h"

static uintptr_t ticks(void)
{
    return (uintptr_t)(uint64_t)(now_in_seconds() * (1 / TICK_SECONDS));
}

uintptr_t *log_of(const struct loaded *model, size_t thread)
{
    return model->trace + TRACE_LOGS + thread * (1 + model->trace[TRACE_CAPACITY] * EVENT_WORDS);
}

void load(struct loaded *model, const struct build *build, const unsigned char *weights, int threads,
          size_t events)
{
    *model = (struct loaded){.build = build, .threads = build->serve ? (size_t)threads : 1};
    model->arena = allocate_pages(build->shared_bytes + model->threads * build->scratch_bytes);
    size_t trace_words = TRACE_LOGS + model->threads * (1 + events * EVENT_WORDS);
    model->trace = allocate_pages(trace_words * sizeof *model->trace);
    model->trace[TRACE_CAPACITY] = events;
    model->trace[TRACE_CLOCK] = (uintptr_t)ticks;
    if (model->threads > 1) {
        size_t words = build->shared_team_words + model->threads * build->team_words_each;
        model->team = allocate_pages(words * sizeof *model->team);
        model->team[TEAM_THREADS] = threads;
        model->team[TEAM_SPIN_TICKS] = SPIN_TICKS;
        model->team[TEAM_YIELD] = (intptr_t)give_way;
    }
    model->context[CONTEXT_WEIGHTS] = (intptr_t)(weights + build->weight_table);
    model->context[CONTEXT_ARENA] = (intptr_t)model->arena;
    model->context[CONTEXT_TRACE] = (intptr_t)model->trace;
    model->context[CONTEXT_TEAM] = (intptr_t)model->team;
}

double infer(struct loaded *model, const unsigned char *inputs)
{
    const struct build *build = model->build;
    for (int n = 0; n < build->input_count; inputs += build->inputs[n++].bytes)
        memcpy(model->arena + build->inputs[n].offset, inputs, build->inputs[n].bytes);
    for (size_t thread = 0; thread < model->threads; thread++)
        *log_of(model, thread) = 0;
    model->began = ticks();
    if (model->team)
        ring_bell();
    build->run(model->context);
    model->ended = ticks();
    return (double)(model->ended - model->began) * TICK_SECONDS;
}
