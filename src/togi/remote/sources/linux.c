/* Linux, by system calls alone. The request is standard input, and the reply standard output. */
#include "harness.h"

/* The kernel leaves the stack aligned for a call, and not as it is after one. */
#if defined(__x86_64__)
enum { SYS_READ = 0, SYS_WRITE = 1, SYS_EXIT = 231 };
#define START "call harness_main"
#elif defined(__arm__)
enum { SYS_READ = 3, SYS_WRITE = 4, SYS_EXIT = 248 };
#define START "bl harness_main"
#elif defined(__aarch64__)
enum { SYS_READ = 63, SYS_WRITE = 64, SYS_EXIT = 94 };
#define START "bl harness_main"
#elif defined(__riscv)
enum { SYS_READ = 63, SYS_WRITE = 64, SYS_EXIT = 94 };
/* The linker may reach any data by way of gp, but for the instruction that sets it. */
#define START ".option push; .option norelax; lla gp, __global_pointer$; .option pop; call harness_main"
#endif

__asm__(".text\n"
        ".globl harness_start\n"
        ".type harness_start, %function\n"
        "harness_start: " START "\n"
        ".size harness_start, . - harness_start");

static long harness_system_call(long number, long first, long second, long third)
{
#if defined(__x86_64__)
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
#elif defined(__arm__)
    /* Thumb code may keep its frame pointer in r7, so r7 cannot be an operand. */
    register long r0 __asm__("r0") = first, r1 __asm__("r1") = second, r2 __asm__("r2") = third;
    __asm__ volatile("mov ip, r7; mov r7, %3; svc 0; mov r7, ip"
                     : "+r"(r0)
                     : "r"(r1), "r"(r2), "r"(number)
                     : "ip", "memory");
    return r0;
#elif defined(__aarch64__)
    register long x0 __asm__("x0") = first, x1 __asm__("x1") = second, x2 __asm__("x2") = third;
    register long x8 __asm__("x8") = number;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x8) : "memory");
    return x0;
#elif defined(__riscv)
    register long a0 __asm__("a0") = first, a1 __asm__("a1") = second, a2 __asm__("a2") = third;
    register long a7 __asm__("a7") = number;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a7) : "memory");
    return a0;
#endif
}

ptrdiff_t harness_read(void *bytes, size_t count)
{
    return harness_system_call(SYS_READ, 0, (long)bytes, (long)count);
}

ptrdiff_t harness_write(const void *bytes, size_t count)
{
    return harness_system_call(SYS_WRITE, 1, (long)bytes, (long)count);
}

void harness_exit(int status)
{
    for (;;)
        harness_system_call(SYS_EXIT, status, 0, 0);
}
