/* Reads uncompressed BMP files of 8, 24 or 32 bits a pixel. */
#ifndef BITMAP_H
#define BITMAP_H

#include <stddef.h>

/* Rows from the top, with red, green and blue for each pixel. */
struct picture {
    size_t height, width;
    unsigned char *pixels;
};

struct picture read_bitmap(const char *path);

#endif
