/* Traces a model, and measures the machine. It leaves these files:
   - "machine": lines with the CPU's name, cores, threads, crowd, a tick's seconds and each probe's;
   - "together", "alone" and "crowded", with words for each run: the ticks at its start and end, the
     length of its log, and the log, cut to the longest of its threads' lists of events. */
#include "tracing.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "child.h"
#include "support.h"
#include "system.h"

enum { MOST_EVENTS = 1 << 20, MOST_CHUNKS_PER_THREAD = 16 };

static const double POLLING_SECONDS = 1e-4;

static const unsigned char *weights, *inputs;
static int cores, threads, crowd;
static struct loaded together, alone, *copies;
static _Atomic int crowding, copies_running;

static void help(int thread)
{
    for (unsigned heard = 0;;) {
        wait_for_bell(&heard);
        if (crowding && thread < crowd) {
            for (copies_running++; crowding;)
                infer(&copies[thread], inputs);
            copies_running--;
        } else if ((size_t)thread < together.threads)
            together.build->serve(together.team, thread);
    }
}

static FILE *create(const char *path)
{
    FILE *file = fopen(path, "wb");
    if (!file)
        fail("'%s' cannot be written.", path);
    return file;
}

static void finish(FILE *file)
{
    if (ferror(file) || fclose(file))
        fail("the results cannot be written.");
}

static void infer_in_time(struct loaded *model)
{
    alarm(session.most_seconds);
    infer(model, inputs);
}

static void write_run(const struct loaded *model, FILE *file)
{
    uintptr_t events = 0;
    for (size_t thread = 0; thread < model->threads; thread++)
        if (*log_of(model, thread) > events)
            events = *log_of(model, thread);
    if (events > model->trace[TRACE_CAPACITY])
        events = model->trace[TRACE_CAPACITY];
    size_t row = 1 + events * EVENT_WORDS;
    uintptr_t heading[] = {model->began, model->ended, TRACE_LOGS + model->threads * row};
    uintptr_t start[TRACE_LOGS] = {[TRACE_CAPACITY] = events};
    fwrite(heading, sizeof heading, 1, file);
    fwrite(start, sizeof start, 1, file);
    for (size_t thread = 0; thread < model->threads; thread++)
        fwrite(log_of(model, thread), sizeof *start, row, file);
}

/* The first run wins back the caches and the cores. */
static void take_turn(struct loaded *model, FILE *file)
{
    double end = now_in_seconds() + session.turn_seconds;
    for (int runs = 0; runs < session.most_runs_in_turn && (runs < 2 || now_in_seconds() < end); runs++) {
        infer_in_time(model);
        write_run(model, file);
    }
}

static void take_crowded_turn(FILE *file)
{
    crowding = 1;
    while (copies_running < crowd - 1) {
        ring_bell();
        sleep_for(POLLING_SECONDS);
    }
    take_turn(&alone, file);
    crowding = 0;
    while (copies_running)
        sleep_for(POLLING_SECONDS);
}

static size_t count_calls(void)
{
    load(&alone, &session.build, weights, 1, 0);
    infer_in_time(&alone);
    return *log_of(&alone, 0);
}

static void trace_model(const void *unused)
{
    (void)unused;
    size_t calls = count_calls(), room = MOST_EVENTS / (2 * MOST_CHUNKS_PER_THREAD);
    load(&alone, &session.build, weights, 1, calls < MOST_EVENTS ? calls : MOST_EVENTS);
    size_t chunks = (calls < room ? calls : room) * 2 * MOST_CHUNKS_PER_THREAD; /* its own, and stolen ones */
    load(&together, &session.build, weights, threads, chunks);
    copies = allocate((size_t)crowd, sizeof *copies);
    for (int thread = 1; thread < crowd; thread++)
        load(&copies[thread], &session.build, weights, 1, 0);
    for (int thread = 1; thread < threads || thread < crowd; thread++)
        start_thread(help, thread, STACK_BYTES);

    FILE *files[] = {create("together"), create("alone"), create("crowded")};
    double deadline = now_in_seconds() + session.seconds;
    for (int round = 0; round < session.most_rounds; round++) {
        if (round >= session.fewest_rounds && now_in_seconds() > deadline)
            break;
        if (threads > 1)
            take_turn(&together, files[0]);
        take_turn(&alone, files[1]);
        if (crowd > 1)
            take_crowded_turn(files[2]);
    }
    for (size_t n = 0; n < COUNT(files); n++)
        finish(files[n]);
}

static void write_cpu_name(FILE *file)
{
    static const char KEY[] = "model name";
    char line[256];
    FILE *described = fopen("/proc/cpuinfo", "r");
    while (described && fgets(line, sizeof line, described))
        if (!strncmp(line, KEY, sizeof KEY - 1) && strchr(line, ':')) {
            line[strcspn(line, "\n")] = 0;
            fputs(strchr(line, ':') + 1, file);
            break;
        }
    fputc('\n', file);
}

static void survey_machine(const void *unused)
{
    (void)unused;
    FILE *file = create("machine");
    write_cpu_name(file);
    fprintf(file, "%d\n%d\n%d\n%g\n", cores, threads, crowd, TICK_SECONDS);
    for (const struct probe *probe = session.probes; probe < session.probes + session.probe_count; probe++) {
        /* Pages that were never written are all one page. */
        void *memory = memset(allocate_pages(probe->memory_bytes), 0, probe->memory_bytes);
        double best = INFINITY, deadline = now_in_seconds() + session.probe_seconds;
        for (int trial = 0; trial < session.most_trials && now_in_seconds() < deadline; trial++) {
            alarm(session.most_seconds);
            double start = now_in_seconds();
            probe->function(memory, probe->steps, probe->passes);
            best = fmin(best, now_in_seconds() - start);
        }
        fprintf(file, "%.9g\n", best);
    }
    finish(file);
}

int main(void)
{
    cores = usable_cores();
    threads = session.threads ? session.threads : cores;
    crowd = threads < 2 ? 2 : threads;
    crowd = crowd < cores ? crowd : cores;
    run_in_child("measuring the machine", session.most_seconds, survey_machine, NULL);
    weights = load_pages("weights", session.weight_bytes, 1);
    inputs = load_pages("inputs", session.input_bytes, 1);
    run_in_child("running the model", session.most_seconds, trace_model, NULL);
    return 0;
}
