#include "bench_flags.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "inference.h"

/* One of the pointers says where the value goes, and so what its type is. */
struct flag {
    const char *name, *label;
    int *integer;
    double *real;
    bool *boolean;
    char **text;
    bool given;
};

static void assign(struct flag *flag, char *value)
{
    flag->given = true;
    if (flag->integer)
        *flag->integer = (int)parse_integer(flag->name, value, -1, INT_MAX);
    else if (flag->real)
        *flag->real = parse_real(flag->name, value);
    else if (flag->text)
        *flag->text = value;
    else if (!strcmp(value, "true") || !strcmp(value, "1"))
        *flag->boolean = true;
    else if (!strcmp(value, "false") || !strcmp(value, "0"))
        *flag->boolean = false;
    else
        fail("--%s takes true, false, 1 or 0, not '%s'.", flag->name, value);
}

static void echo(const struct flag *flag)
{
    if (flag->real)
        printf("INFO: %s: [%g]\n", flag->label, *flag->real);
    else if (flag->text)
        printf("INFO: %s: [%s]\n", flag->label, *flag->text ? *flag->text : "");
    else
        printf("INFO: %s: [%d]\n", flag->label, flag->integer ? *flag->integer : *flag->boolean);
}

static bool consume(struct flag *table, size_t count, char *argument)
{
    char *equals = strchr(argument, '=');
    if (!equals || strncmp(argument, "--", 2))
        return false;
    size_t length = (size_t)(equals - argument) - 2;
    for (struct flag *flag = table; flag < table + count; flag++) {
        if (strlen(flag->name) == length && !strncmp(flag->name, argument + 2, length)) {
            assign(flag, equals + 1);
            return true;
        }
    }
    return false;
}

struct bench_flags parse_bench_flags(int count, char **arguments)
{
    struct bench_flags flags = {
        .num_threads = -1, .num_runs = 50, .min_secs = 1, .max_secs = 150,
        .warmup_runs = 1, .warmup_min_secs = 0.5, .run_delay = -1, .run_frequency = -1,
    };
    struct flag table[] = {
        {"num_runs", "Min num runs", .integer = &flags.num_runs},
        {"min_secs", "Min runs duration (seconds)", .real = &flags.min_secs},
        {"max_secs", "Max runs duration (seconds)", .real = &flags.max_secs},
        {"run_delay", "Inter-run delay (seconds)", .real = &flags.run_delay},
        {"run_frequency", "Number of prorated runs per second", .real = &flags.run_frequency},
        {"num_threads", "Num threads", .integer = &flags.num_threads},
        {"warmup_runs", "Min warmup runs", .integer = &flags.warmup_runs},
        {"warmup_min_secs", "Min warmup runs duration (seconds)", .real = &flags.warmup_min_secs},
        {"dry_run", "Run w/o invoking kernels", .boolean = &flags.dry_run},
        {"report_peak_memory_footprint", "Report the peak memory footprint",
         .boolean = &flags.report_peak_memory_footprint},
        {"verbose", "Log parameter values verbosely", .boolean = &flags.verbose},
        {"graph", "Graph", .text = &flags.graph},
        {"input_layer", "Input layers", .text = &flags.input_layer},
        {"input_layer_shape", "Input shapes", .text = &flags.input_layer_shape},
        {"input_layer_value_range", "Input value ranges", .text = &flags.input_layer_value_range},
        {"input_layer_value_files", "Input value files", .text = &flags.input_layer_value_files},
        {"output_filepath", "File path to export outputs layer to", .text = &flags.output_filepath},
    };
    for (int n = 0; n < count; n++)
        if (!consume(table, COUNT(table), arguments[n]))
            fprintf(stderr, "WARN: Unconsumed cmdline flags: %s\n", arguments[n]);
    if (flags.num_threads > MOST_THREADS)
        fail("--num_threads takes at most %d, not %d.", MOST_THREADS, flags.num_threads);
    for (size_t n = 0; n < COUNT(table); n++)
        if (table[n].given || flags.verbose)
            echo(&table[n]);
    return flags;
}
