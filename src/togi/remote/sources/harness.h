/* What the harness and the platform under it offer each other. There is no C library.
 *
 * Every function's name starts with `harness_`, which keeps it out of instruction counts.
 */

#ifndef HARNESS_H
#define HARNESS_H

#include <stddef.h>

/* Exit statuses, apart from those with which QEMU reports its own failures. */
enum { HARNESS_DONE = 0, HARNESS_IO_FAILED = 70, HARNESS_CPU_FAULTED = 71 };

_Noreturn void harness_main(void);

/* Each moves some of the bytes, from the request or to the reply, and returns how many. */
ptrdiff_t harness_read(void *bytes, size_t count);
ptrdiff_t harness_write(const void *bytes, size_t count);
_Noreturn void harness_exit(int status);

#endif
