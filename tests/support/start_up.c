/* Calls the entry points in cases.h, and writes out the memory that they worked on. See emulation.py. */

__asm__(".pushsection .memory, \"aw\"\n"
        "memory: .incbin \"memory\"\n"
        "memory_end: .balign 8\n"
        ".space 16384\n"
        "stack_top:\n"
        ".popsection");
extern char memory[], memory_end[], stack_top[];

#if __ARM_ARCH_PROFILE == 'M'
/* A board has no system, so the two calls go to the emulator by semihosting. */
enum { OPEN = 1, WRITE = 5, EXIT = 0x20, APPLICATION_EXIT = 0x20026 };
__attribute__((naked)) static long semihost(long number, long *arguments) { __asm__("bkpt 0xab\n bx lr"); }

static long system_call(long a, long b, long c, long number) {
    if (number == EXIT) return semihost(EXIT, (long[]){APPLICATION_EXIT, a});
    long stream = semihost(OPEN, (long[]){(long)":tt", 4 * a, 3});
    return c - semihost(WRITE, (long[]){stream, b, c});
}

void _start(void);
static void fault(void) { system_call(3, 0, 0, EXIT); }
static void reset(void) {
#if defined(__ARM_FP)
    *(volatile unsigned *)0xE000ED88 |= 0xF << 20; /* CPACR: turn the FPU on */
    __asm__ volatile("isb");
#endif
    _start();
}
__attribute__((section(".vectors"), used)) static void *const vectors[] = {stack_top, reset, fault, fault};
#elif defined(__arm__)
enum { WRITE = 4, EXIT = 1 };
/* Thumb code keeps r7, which takes the call's number, as its frame pointer. */
__attribute__((naked)) static long system_call(long a, long b, long c, long number) {
    __asm__("push {r7, lr}\n mov r7, r3\n svc 0\n pop {r7, pc}");
}
#else
enum { WRITE = 64, EXIT = 93 };
__attribute__((naked)) static long system_call(long a, long b, long c, long number) {
#if defined(__riscv)
    __asm__("mv a7, a3\n ecall\n ret");
#else
    __asm__("mov x8, x3\n svc 0\n ret");
#endif
}
#endif

enum { TEAM = 8 };

#define CASE(name, context) long name(long *); void name##_serve(long, long);
#include "cases.h"
#undef CASE

void _start(void) {
#define CASE(name, context)                                    \
    system_call(2, (long)#name " ", sizeof #name, WRITE);      \
    if (name((long *)context)) system_call(1, 0, 0, EXIT);     \
    if (THREADS) name##_serve(((long *)context)[TEAM], 1);
#include "cases.h"
    for (char *next = memory; next < memory_end;) {
        long written = system_call(1, (long)next, memory_end - next, WRITE);
        if (written <= 0) system_call(2, 0, 0, EXIT);
        next += written;
    }
    system_call(0, 0, 0, EXIT);
}
