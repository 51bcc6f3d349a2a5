#include "support.h"

#include <errno.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail(const char *format, ...)
{
    va_list values;
    fflush(stdout);
    fputs("Error: ", stderr);
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fputc('\n', stderr);
    exit(MISTAKE_STATUS);
}

void *allocate(size_t count, size_t bytes_each)
{
    void *memory = calloc(count ? count : 1, bytes_each);
    if (!memory)
        fail("out of memory: %.0f bytes cannot be had.", (double)count * (double)bytes_each);
    return memory;
}

struct bytes read_file(const char *path, size_t most)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        fail("'%s' cannot be read: %s.", path, strerror(errno));
    struct bytes content = {NULL, 0};
    size_t room = 0;
    while (content.size == room && room <= most) {
        room = room < most / 2 && most > BUFSIZ ? 2 * room + BUFSIZ : most + 1;
        if (!(content.data = realloc(content.data, room + 1)))
            fail("'%s' does not fit in memory.", path);
        content.size += fread(content.data + content.size, 1, room - content.size, file);
    }
    if (ferror(file))
        fail("'%s' cannot be read: %s.", path, strerror(errno));
    fclose(file);
    content.data[content.size] = 0;
    return content;
}

void write_file(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file))
        fail("'%s' cannot be written: %s.", path, strerror(errno));
}

long long parse_integer(const char *flag, const char *text, long long least, long long most)
{
    char *end;
    errno = 0;
    long long value = strtoll(text, &end, 10);
    if (end == text || *end || errno || value < least || value > most)
        fail("--%s takes a whole number from %lld to %lld, not '%s'.", flag, least, most, text);
    return value;
}

double parse_real(const char *flag, const char *text)
{
    char *end;
    double value = strtod(text, &end);
    if (end == text || *end || !isfinite(value))
        fail("--%s takes a number, not '%s'.", flag, text);
    return value;
}
