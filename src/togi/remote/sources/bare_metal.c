/* A Cortex-M or RISC-V core, from reset. The request and the reply are files, reached by semihosting. */
#include <stdint.h>

#include "harness.h"

enum { SYS_OPEN = 0x01, SYS_WRITE = 0x05, SYS_READ = 0x06, SYS_EXIT_EXTENDED = 0x20 };
enum { MODE_READ_BINARY = 1, MODE_WRITE_BINARY = 5, APPLICATION_EXIT = 0x20026 };

/* From bare_metal.ld. */
extern char stack_top[];

static intptr_t request, reply;

static intptr_t harness_call_host(intptr_t operation, intptr_t first, intptr_t second, intptr_t third)
{
    const intptr_t block[] = {first, second, third};
#if defined(__arm__)
    register intptr_t result __asm__("r0") = operation;
    register const intptr_t *arguments __asm__("r1") = block;
    __asm__ volatile("bkpt 0xab" : "+r"(result) : "r"(arguments) : "memory");
#else
    register intptr_t result __asm__("a0") = operation;
    register const intptr_t *arguments __asm__("a1") = block;
    /* The host knows the request by these three instructions, uncompressed and within one page. */
    __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                     "slli zero, zero, 0x1f; ebreak; srai zero, zero, 7\n"
                     ".option pop"
                     : "+r"(result)
                     : "r"(arguments)
                     : "memory");
#endif
    return result;
}

/* The host answers with the number of bytes that it did not move. */
ptrdiff_t harness_read(void *bytes, size_t count)
{
    return (intptr_t)count - harness_call_host(SYS_READ, request, (intptr_t)bytes, (intptr_t)count);
}

ptrdiff_t harness_write(const void *bytes, size_t count)
{
    return (intptr_t)count - harness_call_host(SYS_WRITE, reply, (intptr_t)bytes, (intptr_t)count);
}

void harness_exit(int status)
{
    for (;;)
        harness_call_host(SYS_EXIT_EXTENDED, APPLICATION_EXIT, status, 0);
}

/* RISC-V keeps a mode in the two low bits of a trap handler's address. */
__attribute__((used, aligned(4))) static void harness_fault(void)
{
    harness_exit(HARNESS_CPU_FAULTED);
}

#define OPEN(name, mode) harness_call_host(SYS_OPEN, (intptr_t)(name), mode, sizeof(name) - 1)

/* QEMU loads each section where it belongs and zeroes the rest, so there is nothing to copy or clear. */
__attribute__((used, noinline)) static void harness_boot(void)
{
    request = OPEN("request", MODE_READ_BINARY);
    reply = OPEN("reply", MODE_WRITE_BINARY);
    if (request < 0 || reply < 0)
        harness_exit(HARNESS_IO_FAILED);
    harness_main();
}

#if defined(__arm__)

void harness_start(void)
{
#if defined(__ARM_FP) || defined(__ARM_FEATURE_MVE)
    volatile uint32_t *const coprocessor_access = (uint32_t *)0xE000ED88;
    *coprocessor_access |= 0xFu << 20; /* The FPU and the vector unit are off at reset. */
    __asm__ volatile("dsb; isb" ::: "memory");
#endif
    harness_boot();
}

/* The other faults are disabled at reset, and so become hard faults. */
__attribute__((used, section(".boot"))) static const struct {
    void *stack;
    void (*reset)(void), (*non_maskable_interrupt)(void), (*hard_fault)(void);
} vectors = {stack_top, harness_start, harness_fault, harness_fault};

#else

/* Control registers are written by `.insn`, since assemblers disagree on whether rv32i has `csrw`. */
__asm__(".section .boot, \"ax\"\n"
        ".globl harness_start\n"
        ".type harness_start, @function\n"
        "harness_start:\n"
        "    la sp, stack_top\n"
        "    la t0, harness_fault\n"
        "    .insn i SYSTEM, 1, zero, t0, 0x305\n" /* csrw mtvec, t0 */
        "    li t0, 0x2200\n"
        "    .insn i SYSTEM, 2, zero, t0, 0x300\n" /* csrs mstatus, t0: any FPU and vector unit on */
        "    tail harness_boot\n"
        ".size harness_start, . - harness_start\n"
        ".text");

#endif
