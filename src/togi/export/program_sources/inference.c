#include "inference.h"

#include <string.h>

#include "model.h"
#include "system.h"

enum { STACK_MARGIN = 128 * 1024 }; /* for the C library's share of a thread's stack */

static void *arena, *team;

static void *allocate_aligned(size_t bytes)
{
    unsigned char *memory = allocate(bytes + model.alignment, 1);
    return memory + -(uintptr_t)memory % model.alignment;
}

static void help(int thread)
{
    for (unsigned heard = 0;;) {
        wait_for_bell(&heard);
        model.serve(team, thread);
    }
}

int take_threads_flag(int *count, char ***arguments)
{
    static const char joined[] = "--threads=";
    char **words = *arguments;
    const char *value;
    int taken;
    if (*count > 1 && !strcmp(words[0], "--threads")) {
        value = words[1];
        taken = 2;
    } else if (*count > 0 && !strncmp(words[0], joined, strlen(joined))) {
        value = words[0] + strlen(joined);
        taken = 1;
    } else {
        return 0;
    }
    *count -= taken;
    *arguments += taken;
    return (int)parse_integer("threads", value, 1, MOST_THREADS);
}

int start_model(int threads)
{
    if (threads < 1)
        threads = model.default_threads ? model.default_threads : usable_cores();
    if (threads > model.most_threads)
        threads = model.most_threads;
    arena = allocate_aligned(model.arena_bytes(threads));
    if (threads > 1) {
        team = allocate_aligned(model.team_bytes(threads));
        model.team_init(team, threads, give_way);
    }
    for (int thread = 1; thread < threads; thread++)
        start_thread(help, thread, model.stack_bytes + STACK_MARGIN);
    return threads;
}

void set_inputs(const struct bytes *inputs)
{
    for (int n = 0; n < model.input_count; n++)
        memcpy(model.input(arena, n), inputs[n].data, inputs[n].size);
}

void infer(void)
{
    if (team)
        ring_bell();
    int status = model.run_with(arena, team);
    if (status)
        fail("%s", model.message(status));
}

const void *output_values(int index)
{
    return model.output(arena, index);
}

long long output_extent(int index, int axis)
{
    return model.output_extent(arena, index, axis);
}

size_t output_elements(int index)
{
    size_t elements = 1;
    for (int axis = 0; axis < model.outputs[index].rank; axis++)
        elements *= (size_t)output_extent(index, axis);
    return elements;
}
