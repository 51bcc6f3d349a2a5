/* PROGRAM classify, with the flags and the lines of TensorFlow Lite's label_image. */
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>

#include "commands.h"
#include "inference.h"
#include "labels.h"
#include "picture_input.h"
#include "system.h"
#include "tensors.h"

static const float least_score = 0.001f;

struct settings {
    const char *image, *labels; /* no labels means the model's own */
    float mean[MOST_CHANNELS], deviation[MOST_CHANNELS];
    int threads, count, warmup_runs, results;
};

struct result {
    float score;
    size_t index;
};

static const char letters[] = "i:l:b:s:t:c:w:r:m:x:a:g:j:f:p:v:e:";
static const struct option options[] = {
    {"image", required_argument, NULL, 'i'},
    {"labels", required_argument, NULL, 'l'},
    {"input_mean", required_argument, NULL, 'b'},
    {"input_std", required_argument, NULL, 's'},
    {"threads", required_argument, NULL, 't'},
    {"count", required_argument, NULL, 'c'},
    {"warmup_runs", required_argument, NULL, 'w'},
    {"num_results", required_argument, NULL, 'r'},
    /* The others mean nothing for a compiled model, but scripts pass them. */
    {"tflite_model", required_argument, NULL, 'm'},
    {"xnnpack_delegate", required_argument, NULL, 'x'},
    {"accelerated", required_argument, NULL, 'a'},
    {"gl_backend", required_argument, NULL, 'g'},
    {"hexagon_delegate", required_argument, NULL, 'j'},
    {"allow_fp16", required_argument, NULL, 'f'},
    {"profiling", required_argument, NULL, 'p'},
    {"verbose", required_argument, NULL, 'v'},
    {"max_profiling_buffer_entries", required_argument, NULL, 'e'},
    {0},
};

static void fill(float *channels, double value)
{
    for (int n = 0; n < MOST_CHANNELS; n++)
        channels[n] = (float)value;
}

static struct settings parse_settings(int count, char **arguments)
{
    struct settings settings = {
        .image = "./grace_hopper.bmp", .labels = model.labels ? NULL : "./labels.txt",
        .count = 1, .warmup_runs = 2, .results = 5,
    };
    for (int n = 0; n < MOST_CHANNELS; n++) {
        settings.mean[n] = model.mean ? model.mean[n] : 127.5f;
        settings.deviation[n] = model.deviation ? model.deviation[n] : 127.5f;
    }
    /* getopt skips the first word, which is the command's name. */
    char **words = arguments - 1;
    int letter;
    while ((letter = getopt_long(count + 1, words, letters, options, NULL)) != -1) {
        switch (letter) {
        case 'i': settings.image = optarg; break;
        case 'l': settings.labels = optarg; break;
        case 'b': fill(settings.mean, parse_real("input_mean", optarg)); break;
        case 's': fill(settings.deviation, parse_real("input_std", optarg)); break;
        case 't': settings.threads = (int)parse_integer("threads", optarg, -1, MOST_THREADS); break;
        case 'c': settings.count = (int)parse_integer("count", optarg, 1, INT_MAX); break;
        case 'w': settings.warmup_runs = (int)parse_integer("warmup_runs", optarg, 0, INT_MAX); break;
        case 'r': settings.results = (int)parse_integer("num_results", optarg, 0, INT_MAX); break;
        case '?': fail("classify takes the flags of label_image, each with a value.");
        default: fprintf(stderr, "WARN: -%c is ignored, since this program holds its model.\n", letter);
        }
    }
    if (optind <= count)
        fail("classify takes only flags. Write --image %s.", words[optind]);
    if (settings.deviation[0] == 0)
        fail("--input_std cannot be zero.");
    return settings;
}

static float score_of(size_t index)
{
    const struct tensor *output = model.outputs;
    float value = (float)element_at(output, output_values(0), index);
    if (output->element_bytes > 1)
        return value;
    return output->kind == KIND_SIGNED ? (value + 128) / 256 : value / 255;
}

static int best_first(const void *left, const void *right)
{
    const struct result *a = left, *b = right;
    if (a->score != b->score)
        return a->score < b->score ? 1 : -1;
    return (a->index < b->index) - (a->index > b->index);
}

static void show_best(int wanted, const char *const *labels)
{
    size_t classes = output_elements(0), count = 0;
    struct result *results = allocate(classes, sizeof *results);
    for (size_t n = 0; n < classes; n++)
        if (score_of(n) >= least_score)
            results[count++] = (struct result){score_of(n), n};
    qsort(results, count, sizeof *results, best_first);
    for (size_t n = 0; n < count && n < (size_t)wanted; n++)
        fprintf(stderr, "INFO: %g: %llu %s\n", results[n].score, (unsigned long long)results[n].index,
                labels[results[n].index]);
    free(results);
}

/* Returns the seconds spent in inferences. */
static double repeat_inference(const struct bytes *input, int count)
{
    double seconds = 0;
    for (int n = 0; n < count; n++) {
        set_inputs(input);
        double start = now_in_seconds();
        infer();
        seconds += now_in_seconds() - start;
    }
    return seconds;
}

int classify_command(int count, char **arguments)
{
    struct settings settings = parse_settings(count, arguments);
    if (!model.output_count)
        fail("classify needs a model with an output.");
    struct bytes input = picture_input(read_bitmap(settings.image), settings.mean, settings.deviation);
    const char *const *labels =
        settings.labels ? read_labels(settings.labels, model.outputs->elements) : model.labels;

    start_model(settings.threads);
    fprintf(stderr, "INFO: Loaded model %s\nINFO: resolved reporter\n", model.source);
    repeat_inference(&input, settings.warmup_runs);
    double seconds = repeat_inference(&input, settings.count);
    fprintf(stderr, "INFO: invoked\nINFO: average time: %g ms\n", 1e3 * seconds / settings.count);
    show_best(settings.results, labels);
    return 0;
}
