/* Runs one inference of the library in model.h, and watches the memory that it touches.
 *
 * The request holds each input as a size and its bytes, and then a rank and a size for each output.
 * The reply is a `struct report`. After that comes the model's message if it failed, or else each output
 * as its extents and its bytes.
 */
#include <stdint.h>

#include "harness.h"
#include "model.h"

#if defined(__x86_64__)
#define COPY_STACK_POINTER "mov %%rsp, %0"
#elif defined(__riscv)
#define COPY_STACK_POINTER "mv %0, sp"
#else
#define COPY_STACK_POINTER "mov %0, sp"
#endif

enum { GARBAGE_BYTE = 0xA5, GARBAGE_WORD = 0x5AC35AC3 };
/* The arena is aligned as well as the header asks, and no better. */
enum { GUARD_BYTES = 1024 + MODEL_ARENA_ALIGNMENT, ARENA_END = GUARD_BYTES + MODEL_ARENA_BYTES };
enum { WATCHED_STACK_BYTES = MODEL_STACK_BYTES + 4096 };

struct report {
    int32_t status, stack_bytes, damaged_guard_bytes;
};

static _Alignas(2 * MODEL_ARENA_ALIGNMENT) unsigned char memory[ARENA_END + GUARD_BYTES];
static unsigned char *const arena = memory + GUARD_BYTES;

static void harness_receive(void *into, size_t count)
{
    for (char *next = into, *end = next + count; next < end;) {
        ptrdiff_t moved = harness_read(next, (size_t)(end - next));
        if (moved <= 0)
            harness_exit(HARNESS_IO_FAILED);
        next += moved;
    }
}

static void harness_send(const void *from, size_t count)
{
    for (const char *next = from, *end = next + count; next < end;) {
        ptrdiff_t moved = harness_write(next, (size_t)(end - next));
        if (moved <= 0)
            harness_exit(HARNESS_IO_FAILED);
        next += moved;
    }
}

static uint32_t harness_receive_number(void)
{
    uint32_t number;
    harness_receive(&number, sizeof number);
    return number;
}

static void harness_infer(struct report *report)
{
    /* Nothing but the model may be called between marking the free stack and looking at it again. */
    volatile uint32_t *top;
    __asm__ volatile(COPY_STACK_POINTER : "=r"(top));
    volatile uint32_t *deepest = top - WATCHED_STACK_BYTES / sizeof *top;
    for (volatile uint32_t *word = deepest; word < top; word++)
        *word = GARBAGE_WORD;
    report->status = model_run(arena);
    while (deepest < top && *deepest == GARBAGE_WORD)
        deepest++;
    report->stack_bytes = (int32_t)((size_t)(top - deepest) * sizeof *top);

    report->damaged_guard_bytes = 0;
    for (size_t n = 0; n < GUARD_BYTES; n++)
        report->damaged_guard_bytes += (memory[n] != GARBAGE_BYTE) + (memory[ARENA_END + n] != GARBAGE_BYTE);
}

static void harness_send_outputs(void)
{
    for (int n = 0; n < MODEL_OUTPUT_COUNT; n++) {
        int rank = (int)harness_receive_number();
        for (int axis = 0; axis < rank; axis++) {
            int64_t extent = model_output_extent(arena, n, axis);
            harness_send(&extent, sizeof extent);
        }
        harness_send(model_output(arena, n), harness_receive_number());
    }
}

void harness_main(void)
{
    for (volatile unsigned char *byte = memory; byte < memory + sizeof memory; byte++)
        *byte = GARBAGE_BYTE;
    for (int n = 0; n < MODEL_INPUT_COUNT; n++)
        harness_receive(model_input(arena, n), harness_receive_number());

    struct report report;
    harness_infer(&report);
    harness_send(&report, sizeof report);
    if (report.status == MODEL_OK)
        harness_send_outputs();
    else
        for (const char *letter = model_message(report.status); *letter; letter++)
            harness_send(letter, 1);
    harness_exit(HARNESS_DONE);
}
