/* PROGRAM run INPUT... OUTPUT... */
#include "commands.h"
#include "inference.h"
#include "tensors.h"

/* A raw file does not show a shape that the data decided. */
static void report_cut(int index)
{
    const struct tensor *output = &model.outputs[index];
    printf("Output %d, '%s', has the shape (", index, output->name);
    for (int axis = 0; axis < output->rank; axis++)
        printf("%s%lld", axis ? ", " : "", output_extent(index, axis));
    puts(").");
}

int run_command(int count, char **arguments)
{
    int threads = take_threads_flag(&count, &arguments);
    if (count != model.input_count + model.output_count)
        fail("run takes %d input file(s) and then %d output file(s), but was given %d. "
             "--help lists the tensors.",
             model.input_count, model.output_count, count);
    struct bytes *inputs = allocate((size_t)model.input_count, sizeof *inputs);
    for (int n = 0; n < model.input_count; n++)
        inputs[n] = read_input(n, arguments[n]);

    start_model(threads);
    set_inputs(inputs);
    infer();
    for (int n = 0; n < model.output_count; n++) {
        const struct tensor *output = &model.outputs[n];
        size_t elements = output_elements(n);
        write_file(arguments[model.input_count + n], output_values(n), elements * output->element_bytes);
        if (elements != output->elements)
            report_cut(n);
    }
    return 0;
}
