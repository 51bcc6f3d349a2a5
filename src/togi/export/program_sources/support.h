/* Errors, memory, files and numbers. A function that cannot succeed says why and ends the program. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <stddef.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { MISTAKE_STATUS = 2 };

struct bytes {
    unsigned char *data; /* followed by a zero, so that text can be read as a string */
    size_t size;
};

__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);

/* Zeroed memory, to be given to `free`. */
void *allocate(size_t count, size_t bytes_each);

/* Stops after `most` + 1 bytes, since a device or a pipe may never end. */
struct bytes read_file(const char *path, size_t most);
void write_file(const char *path, const void *data, size_t size);

/* `flag` names the value in an error. */
long long parse_integer(const char *flag, const char *text, long long least, long long most);
double parse_real(const char *flag, const char *text);

#endif
