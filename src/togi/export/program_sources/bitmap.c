#include "bitmap.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "support.h"

/* Byte offsets in the file's two headers. */
enum {
    PIXELS_START = 10, INFO = 14, WIDTH = 18, HEIGHT = 22, DEPTH = 28, COMPRESSION = 30, COLOURS = 46,
    MASKS = 54, MASKS_END = 66,
};
enum { SHORTEST_INFO = 40, PALETTE_ENTRY = 4 };
enum { UNCOMPRESSED = 0, BIT_FIELDS = 3 };
enum { MOST_FILE_BYTES = 1 << 29 };

static uint32_t number_at(struct bytes file, size_t offset)
{
    const unsigned char *bytes = file.data + offset;
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

static bool is_plain(struct bytes file, uint32_t depth)
{
    uint32_t compression = number_at(file, COMPRESSION);
    if (compression == BIT_FIELDS)
        return depth == 32 && file.size >= MASKS_END && number_at(file, MASKS) == 0xFF0000 &&
               number_at(file, MASKS + 4) == 0xFF00 && number_at(file, MASKS + 8) == 0xFF;
    return compression == UNCOMPRESSED && (depth == 8 || depth == 24 || depth == 32);
}

/* An index that the file's palette lacks stands for that shade of grey. */
static void read_palette(struct bytes file, unsigned char palette[256][3])
{
    uint64_t start = (uint64_t)INFO + number_at(file, INFO), end = number_at(file, PIXELS_START);
    uint32_t colours = number_at(file, COLOURS);
    for (unsigned n = 0; n < 256; n++) {
        uint64_t entry = start + PALETTE_ENTRY * n;
        if (entry + PALETTE_ENTRY <= end && (!colours || n < colours))
            memcpy(palette[n], file.data + entry, 3);
        else
            memset(palette[n], (int)n, 3);
    }
}

struct picture read_bitmap(const char *path)
{
    struct bytes file = read_file(path, MOST_FILE_BYTES);
    if (file.size < INFO + SHORTEST_INFO || memcmp(file.data, "BM", 2) ||
        number_at(file, INFO) < SHORTEST_INFO)
        fail("'%s' is not a BMP file. Convert the picture to one.", path);
    if (file.size > MOST_FILE_BYTES)
        fail("'%s' is larger than %d bytes. Scale the picture down.", path, MOST_FILE_BYTES);
    uint32_t depth = number_at(file, DEPTH) & 0xFFFF;
    if (!is_plain(file, depth))
        fail("'%s' is not an uncompressed BMP file of 8, 24 or 32 bits a pixel.", path);

    int64_t width = (int32_t)number_at(file, WIDTH), signed_height = (int32_t)number_at(file, HEIGHT);
    int64_t height = llabs(signed_height), start = number_at(file, PIXELS_START);
    int64_t row_bytes = (width * depth + 31) / 32 * 4;
    int64_t held = start < INFO + SHORTEST_INFO ? 0 : (int64_t)file.size - start;
    if (width < 1 || height < 1 || held / row_bytes < height)
        fail("'%s' is damaged: it does not hold the %lld by %lld pixels that it declares.", path,
             (long long)width, (long long)height);

    unsigned char palette[256][3];
    if (depth == 8)
        read_palette(file, palette);
    struct picture picture = {(size_t)height, (size_t)width, allocate((size_t)(height * width), 3)};
    unsigned char *next = picture.pixels;
    for (int64_t y = 0; y < height; y++) {
        const unsigned char *row = file.data + start + (signed_height < 0 ? y : height - 1 - y) * row_bytes;
        for (int64_t x = 0; x < width; x++) {
            const unsigned char *blue_first = depth == 8 ? palette[row[x]] : row + x * (depth / 8);
            for (int channel = 2; channel >= 0; channel--)
                *next++ = blue_first[channel];
        }
    }
    free(file.data);
    return picture;
}
