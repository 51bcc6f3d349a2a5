/* PROGRAM selftest */
#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "commands.h"
#include "inference.h"
#include "tensors.h"

enum { WRONG_STATUS = 1 };

/* After how many inferences the answers hold. togi writes it beside them. */
extern const int selftest_runs;

static bool agrees(int index, size_t element)
{
    const struct tensor *output = &model.outputs[index];
    const struct answer *answer = &model.answers[index];
    const unsigned char *values = output_values(index);
    size_t size = output->element_bytes;
    if (output->kind != KIND_FLOAT && answer->tolerance == 0) /* a double cannot hold every int64 */
        return !memcmp(values + element * size, answer->values + element * size, size);
    double found = element_at(output, values, element), stored = element_at(output, answer->values, element);
    return found == stored || (isnan(found) && isnan(stored)) || fabs(found - stored) <= answer->tolerance;
}

static bool check_output(int index)
{
    const struct tensor *output = &model.outputs[index];
    const struct answer *answer = &model.answers[index];
    if (output_elements(index) != answer->elements) {
        printf("Output '%s' has %llu values, and should have %llu.\n", output->name,
               (unsigned long long)output_elements(index), (unsigned long long)answer->elements);
        return false;
    }
    for (size_t n = 0; n < answer->elements; n++) {
        if (!agrees(index, n)) {
            printf("Value %llu of output '%s' is %.9g, and should be %.9g within %.3g.\n",
                   (unsigned long long)n, output->name, element_at(output, output_values(index), n),
                   element_at(output, answer->values, n), answer->tolerance);
            return false;
        }
    }
    return true;
}

int selftest_command(int count, char **arguments)
{
    int threads = take_threads_flag(&count, &arguments);
    if (count)
        fail("selftest takes only --threads=N, not '%s'.", arguments[0]);
    if (!model.answers)
        fail("no answer is stored, because the model refused the inputs that togi made up for it, "
             "or calls a C function that was not built for the machine that exported it.");
    struct bytes *inputs = allocate((size_t)model.input_count, sizeof *inputs);
    for (int n = 0; n < model.input_count; n++)
        inputs[n] = random_input(n, model.ranges[n]);

    threads = start_model(threads);
    for (int run = 0; run < selftest_runs; run++) {
        set_inputs(inputs);
        infer();
    }
    bool passed = true;
    for (int n = 0; n < model.output_count; n++)
        passed &= check_output(n);
    printf("selftest %s: %s, %d thread(s)\n", passed ? "passed" : "FAILED", model.target(), threads);
    return passed ? 0 : WRONG_STATUS;
}
