/* Runs one inference, and leaves all judgement to the host.
 *
 * The request is the arena between two guards. The reply is a `struct report`, and then the same memory.
 * The host defines MODEL_HEADER, MODEL_RUN, ARENA_BYTES, GUARD_BYTES and WATCHED_STACK_BYTES.
 */
#include <stdint.h>

#include "harness.h"
#include MODEL_HEADER

#if defined(__x86_64__)
#define COPY_STACK_POINTER "mov %%rsp, %0"
#elif defined(__riscv)
#define COPY_STACK_POINTER "mv %0, sp"
#else
#define COPY_STACK_POINTER "mov %0, sp"
#endif

enum { UNTOUCHED = 0x5AC35AC3 };

struct report {
    int32_t status;
    int32_t stack_bytes;
};

static _Alignas(GUARD_BYTES) char memory[GUARD_BYTES + ARENA_BYTES + GUARD_BYTES];

static void harness_receive(char *bytes, size_t count)
{
    for (ptrdiff_t moved; count; bytes += moved, count -= moved)
        if ((moved = harness_read(bytes, count)) <= 0)
            harness_exit(HARNESS_IO_FAILED);
}

static void harness_send(const char *bytes, size_t count)
{
    for (ptrdiff_t moved; count; bytes += moved, count -= moved)
        if ((moved = harness_write(bytes, count)) <= 0)
            harness_exit(HARNESS_IO_FAILED);
}

void harness_main(void)
{
    harness_receive(memory, sizeof memory);

    /* Nothing but the model may be called between marking the free stack and looking at it again. */
    volatile uint32_t *top;
    __asm__ volatile(COPY_STACK_POINTER : "=r"(top));
    volatile uint32_t *deepest = top - WATCHED_STACK_BYTES / sizeof *top;
    for (volatile uint32_t *word = deepest; word < top; word++)
        *word = UNTOUCHED;
    struct report report;
    report.status = MODEL_RUN(memory + GUARD_BYTES);
    while (deepest < top && *deepest == UNTOUCHED)
        deepest++;
    report.stack_bytes = (int32_t)((top - deepest) * sizeof *top);

    harness_send((const char *)&report, sizeof report);
    harness_send(memory, sizeof memory);
    harness_exit(HARNESS_DONE);
}
