/* Every target is little-endian, so a narrow integer is the first bytes of a wide one. */
#include "tensors.h"

#include <math.h>
#include <string.h>

size_t tensor_bytes(const struct tensor *tensor)
{
    return tensor->elements * tensor->element_bytes;
}

void describe_tensor(FILE *stream, const struct tensor *tensor)
{
    fprintf(stream, "'%s' %s(", tensor->name, tensor->type);
    for (int axis = 0; axis < tensor->rank; axis++)
        fprintf(stream, "%s%lld", axis ? ", " : "", (long long)tensor->shape[axis]);
    fputc(')', stream);
}

static double from_half(unsigned bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                      : ldexp(fraction, -24);
    return bits >> 15 ? -magnitude : magnitude;
}

/* For zero and the normal numbers that float16 holds exactly. */
static uint16_t to_half(double value)
{
    int exponent;
    int significand = (int)(2048 * frexp(fabs(value), &exponent));
    return (uint16_t)(significand ? (value < 0) << 15 | (exponent + 14) << 10 | (significand & 1023) : 0);
}

union element {
    uint64_t bits;
    uint16_t half;
    float single;
    double wide;
};

double element_at(const struct tensor *tensor, const void *values, size_t index)
{
    size_t size = tensor->element_bytes;
    union element element = {0};
    memcpy(&element, (const unsigned char *)values + index * size, size);
    if (tensor->kind == KIND_FLOAT)
        return size == 2 ? from_half(element.half) : size == 4 ? element.single : element.wide;
    if (tensor->kind != KIND_SIGNED)
        return (double)element.bits;
    uint64_t sign = (uint64_t)1 << (8 * size - 1);
    return (double)(int64_t)((element.bits ^ sign) - sign);
}

struct bytes read_input(int index, const char *path)
{
    const struct tensor *input = &model.inputs[index];
    size_t needed = tensor_bytes(input);
    struct bytes content = read_file(path, needed);
    if (content.size == needed)
        return content;
    fprintf(stderr, "Input %d is ", index);
    describe_tensor(stderr, input);
    fputs(".\n", stderr);
    if (content.size > needed)
        fail("'%s' has more than the %llu bytes that the input takes, as raw values without a header.", path,
             (unsigned long long)needed);
    fail("'%s' has %llu bytes, but the input takes %llu.", path, (unsigned long long)content.size,
         (unsigned long long)needed);
}

/* SplitMix64's output function. */
static uint64_t scramble(uint64_t counter)
{
    uint64_t bits = counter * 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}

struct bytes random_input(int index, struct range range)
{
    const struct tensor *input = &model.inputs[index];
    size_t size = input->element_bytes;
    uint64_t choices = (uint64_t)range.high - (uint64_t)range.low + 1; /* 0 for all of them */
    struct bytes values = {allocate(input->elements, size), tensor_bytes(input)};
    for (size_t n = 0; n < input->elements; n++) {
        uint64_t random = scramble(((uint64_t)index << 32) + n + 1);
        double real = (double)(random % 2048) / 2048 - 0.5; /* exact in every float type */
        union element element = {0};
        if (input->kind != KIND_FLOAT)
            element.bits = (uint64_t)range.low + (choices ? random % choices : random);
        else if (size == 2)
            element.half = to_half(real);
        else if (size == 4)
            element.single = (float)real;
        else
            element.wide = real;
        memcpy(values.data + n * size, &element, size);
    }
    return values;
}
