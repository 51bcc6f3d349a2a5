#include "picture_input.h"

#include <stdbool.h>

#include "tensors.h"

struct layout {
    size_t height, width, channels;
    bool channels_last;
};

static bool counts_channels(int64_t extent)
{
    return extent == 1 || extent == 3;
}

static struct layout input_layout(void)
{
    const struct tensor *input = model.inputs;
    if (model.input_count == 1 && input->rank == 4 && input->shape[0] == 1 && input->kind != KIND_BOOL &&
        input->element_bytes == (input->kind == KIND_FLOAT ? 4 : 1)) {
        const int64_t *shape = input->shape;
        if (counts_channels(shape[3]))
            return (struct layout){(size_t)shape[1], (size_t)shape[2], (size_t)shape[3], true};
        if (counts_channels(shape[1]))
            return (struct layout){(size_t)shape[2], (size_t)shape[3], (size_t)shape[1], false};
    }
    fail("classify needs a model that takes one picture of 1 or 3 channels, as float32, uint8 or int8. "
         "--help lists the inputs.");
}

/* The two pixels between which `position` falls, and the weight of the second. */
struct neighbours {
    size_t first, second;
    float weight;
};

static struct neighbours neighbours_of(size_t position, size_t wanted, size_t available)
{
    float source = (float)position * ((float)available / (float)wanted);
    size_t first = (size_t)source < available ? (size_t)source : available - 1;
    return (struct neighbours){first, first + 1 < available ? first + 1 : first, source - (float)first};
}

static float pixel(struct picture picture, size_t y, size_t x, size_t channel, size_t channels)
{
    const unsigned char *rgb = picture.pixels + 3 * (y * picture.width + x);
    return channels == 3 ? rgb[channel] : (float)(299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2]) / 1000;
}

static float interpolate(struct picture picture, struct neighbours y, struct neighbours x, size_t channel,
                         size_t channels)
{
    return pixel(picture, y.first, x.first, channel, channels) * (1 - y.weight) * (1 - x.weight) +
           pixel(picture, y.second, x.first, channel, channels) * y.weight * (1 - x.weight) +
           pixel(picture, y.first, x.second, channel, channels) * (1 - y.weight) * x.weight +
           pixel(picture, y.second, x.second, channel, channels) * y.weight * x.weight;
}

struct bytes picture_input(struct picture picture, const float *mean, const float *deviation)
{
    struct layout layout = input_layout();
    const struct tensor *input = model.inputs;
    void *values = allocate(input->elements, input->element_bytes);
    for (size_t y = 0; y < layout.height; y++) {
        struct neighbours rows = neighbours_of(y, layout.height, picture.height);
        for (size_t x = 0; x < layout.width; x++) {
            struct neighbours columns = neighbours_of(x, layout.width, picture.width);
            for (size_t channel = 0; channel < layout.channels; channel++) {
                float value = interpolate(picture, rows, columns, channel, layout.channels);
                size_t index = layout.channels_last ? (y * layout.width + x) * layout.channels + channel
                                                    : (channel * layout.height + y) * layout.width + x;
                if (input->kind == KIND_FLOAT)
                    ((float *)values)[index] = (value - mean[channel]) / deviation[channel];
                else if (input->kind == KIND_SIGNED)
                    ((int8_t *)values)[index] = (int8_t)(value - 128);
                else
                    ((uint8_t *)values)[index] = (uint8_t)value;
            }
        }
    }
    return (struct bytes){values, tensor_bytes(input)};
}
