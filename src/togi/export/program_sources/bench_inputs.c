/* Follows benchmark_model's flags --input_layer, _shape, _value_range and _value_files. */
#include <limits.h>
#include <string.h>

#include "bench_flags.h"
#include "tensors.h"

/* Cuts off the text before `separator`, of which two stand for one. Returns null when nothing is left. */
static char *next_field(char **rest, char separator)
{
    char *field = *rest, *from = field, *to = field;
    if (!field || !*field)
        return NULL;
    while (*from && (*from != separator || *++from == separator))
        *to++ = *from++;
    *to = 0;
    *rest = from;
    return field;
}

/* --input_layer renames the inputs in order. */
static const char **input_names(char *layers)
{
    const char **names = allocate((size_t)model.input_count, sizeof *names);
    int given = 0;
    for (char *name; (name = next_field(&layers, ',')); given++)
        if (given < model.input_count)
            names[given] = name;
    if (given && given != model.input_count)
        fail("--input_layer names %d input(s), but the model has %d.", given, model.input_count);
    for (int n = given; n < model.input_count; n++)
        names[n] = model.inputs[n].name;
    return names;
}

static int input_named(const char **names, const char *name)
{
    for (int n = 0; n < model.input_count; n++)
        if (!strcmp(names[n], name))
            return n;
    fail("there is no input named '%s'. --help lists the inputs, and --input_layer renames them.", name);
}

static bool has_shape(const struct tensor *input, char *shape)
{
    int axis = 0;
    for (char *extent; (extent = next_field(&shape, ',')); axis++)
        if (axis == input->rank ||
            parse_integer("input_layer_shape", extent, 0, LLONG_MAX) != input->shape[axis])
            return false;
    return axis == input->rank;
}

static void check_shapes(char *shapes)
{
    char *shape;
    for (int n = 0; (shape = next_field(&shapes, ':')); n++)
        if (n == model.input_count || !has_shape(&model.inputs[n], shape))
            fail("--input_layer_shape differs from the shapes fixed at export, which --help lists.");
}

static void read_files(struct bytes *inputs, const char **names, char *files)
{
    for (char *entry; (entry = next_field(&files, ','));) {
        const char *name = next_field(&entry, ':');
        if (!name || !*entry)
            fail("--input_layer_value_files takes NAME:PATH,NAME:PATH.");
        int index = input_named(names, name);
        inputs[index] = read_input(index, entry);
    }
}

static void draw_from_ranges(struct bytes *inputs, const char **names, char *ranges)
{
    static const char flag[] = "input_layer_value_range";
    for (char *entry; (entry = next_field(&ranges, ':'));) {
        const char *name = next_field(&entry, ','), *low = next_field(&entry, ',');
        if (!name || !low)
            fail("--%s takes NAME,LOW,HIGH:NAME,LOW,HIGH.", flag);
        struct range range = {.low = parse_integer(flag, low, LLONG_MIN, LLONG_MAX)};
        range.high = parse_integer(flag, entry, range.low, LLONG_MAX);
        int index = input_named(names, name);
        if (!inputs[index].data)
            inputs[index] = random_input(index, range);
    }
}

struct bytes *bench_inputs(const struct bench_flags *flags)
{
    struct bytes *inputs = allocate((size_t)model.input_count, sizeof *inputs);
    const char **names = input_names(flags->input_layer);
    check_shapes(flags->input_layer_shape);
    read_files(inputs, names, flags->input_layer_value_files);
    draw_from_ranges(inputs, names, flags->input_layer_value_range);
    for (int n = 0; n < model.input_count; n++)
        if (!inputs[n].data)
            inputs[n] = random_input(n, model.ranges[n]);
    return inputs;
}
