/* Runs generated code in a process that can be lost. */
#ifndef CHILD_H
#define CHILD_H

#include <stddef.h>

/* Waits for `job` to end. If a signal ends it, this prints "NAME: CAUSE", and the caller goes on.
   A job limits its time with `alarm(seconds)`. One that calls `fail` ends the caller too. */
void run_in_child(const char *name, unsigned seconds, void (*job)(const void *), const void *argument);

/* Zeroed memory that is aligned for any vector, and lasts as long as the process. */
void *allocate_pages(size_t bytes);

/* The same, with `copies` of a file of `bytes` bytes, one after another. */
unsigned char *load_pages(const char *path, size_t bytes, size_t copies);

#endif
