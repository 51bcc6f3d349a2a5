/* The median of a window round each element of each row. The ends of a row repeat. */
#include <stdint.h>

struct parameters {
    int32_t width;
};

int median_filter(const void *const *inputs, void *const *outputs, const int64_t *sizes,
                  const void *parameters, void *scratch)
{
    const float *x = inputs[0];
    float *y = outputs[0], *sorted = scratch;
    const long rows = (long)sizes[0], length = (long)sizes[1];
    const long width = ((const struct parameters *)parameters)->width;

    for (long row = 0; row < rows; row++, x += length, y += length)
        for (long centre = 0; centre < length; centre++) {
            for (long count = 0; count < width; count++) {
                long at = centre + count - width / 2;
                float value = x[at < 0 ? 0 : at < length ? at : length - 1];
                if (value != value)
                    return 1;
                long place = count;
                for (; place > 0 && sorted[place - 1] > value; place--)
                    sorted[place] = sorted[place - 1];
                sorted[place] = value;
            }
            y[centre] = sorted[width / 2];
        }
    return 0;
}
