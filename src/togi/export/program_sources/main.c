/* Checks the CPU and chooses a command. Like all this C, it uses baseline instructions alone. */
#include <stdio.h>
#include <string.h>

#include "commands.h"
#include "support.h"
#include "tensors.h"

static const struct {
    const char *name;
    int (*function)(int count, char **arguments);
    const char *usage;
} commands[] = {
    {"run", run_command,
     "[--threads=N] INPUT... OUTPUT...\n    Reads and writes raw tensors, in the order below."},
    {"bench", bench_command,
     "[--num_threads=N] [--num_runs=N] ...\n    Takes the flags of benchmark_model."},
    {"classify", classify_command,
     "--image FILE.bmp [--labels FILE] ...\n    Takes the flags of label_image."},
    {"selftest", selftest_command,
     "[--threads=N]\n    Compares a result with the one stored at export."},
};

static void list_tensors(FILE *stream, const char *role, const struct tensor *tensors, int count)
{
    for (int n = 0; n < count; n++) {
        fprintf(stream, "%s %d: ", role, n);
        describe_tensor(stream, &tensors[n]);
        fprintf(stream, ", %llu bytes\n", (unsigned long long)tensor_bytes(&tensors[n]));
    }
}

static void show_usage(FILE *stream, const char *program)
{
    for (size_t n = 0; n < COUNT(commands); n++)
        fprintf(stream, "%s %s %s\n", program, commands[n].name, commands[n].usage);
    fprintf(stream, "\nModel: %s\n", model.source);
    if (model.target())
        fprintf(stream, "Target: %s\n", model.target());
    list_tensors(stream, "Input", model.inputs, model.input_count);
    list_tensors(stream, "Output", model.outputs, model.output_count);
}

static int refuse_cpu(void)
{
    fputs("Error: this program needs features that this CPU lacks:", stderr);
    for (int n = 0; model.missing_feature(n); n++)
        fprintf(stderr, "%s %s", n ? "," : "", model.missing_feature(n));
    fputs(". Export the model again for a target that this CPU supports.\n", stderr);
    return MISTAKE_STATUS;
}

int main(int count, char **arguments)
{
    const char *program = count > 0 ? arguments[0] : "program";
    const char *wanted = count > 1 ? arguments[1] : "";
    if (!strcmp(wanted, "--help") || !strcmp(wanted, "-h")) {
        show_usage(stdout, program);
        return 0;
    }
    if (!model.target())
        return refuse_cpu();
    for (size_t n = 0; n < COUNT(commands); n++)
        if (!strcmp(wanted, commands[n].name))
            return commands[n].function(count - 2, arguments + 2);
    if (count > 1)
        fprintf(stderr, "Error: there is no command '%s'.\n\n", wanted);
    show_usage(stderr, program);
    return MISTAKE_STATUS;
}
