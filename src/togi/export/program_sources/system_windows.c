#define WIN32_LEAN_AND_MEAN
#define PSAPI_VERSION 2 /* which is in kernel32 */
#include <windows.h>

#include <psapi.h>

#include "support.h"
#include "system.h"

struct start {
    void (*function)(int number);
    int number;
};

static SRWLOCK bell_lock = SRWLOCK_INIT;
static CONDITION_VARIABLE bell = CONDITION_VARIABLE_INIT;
static unsigned rings;

double now_in_seconds(void)
{
    LARGE_INTEGER ticks, frequency;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&frequency);
    return (double)ticks.QuadPart / (double)frequency.QuadPart;
}

void sleep_for(double seconds)
{
    Sleep((DWORD)(1e3 * seconds));
}

int usable_cores(void)
{
    DWORD_PTR allowed, all;
    if (!GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) || !allowed)
        return 1;
    return __builtin_popcountll(allowed);
}

double peak_megabytes(void)
{
    PROCESS_MEMORY_COUNTERS counters;
    if (!GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters))
        return -1;
    return (double)counters.PeakWorkingSetSize / (1024 * 1024);
}

static DWORD WINAPI enter_thread(void *argument)
{
    const struct start *start = argument;
    start->function(start->number);
    return 0;
}

void start_thread(void (*function)(int number), int number, size_t stack_bytes)
{
    struct start *start = allocate(1, sizeof *start);
    *start = (struct start){function, number};
    HANDLE thread = CreateThread(NULL, stack_bytes, enter_thread, start, 0, NULL);
    if (!thread)
        fail("thread %d cannot be started: error %lu.", number, GetLastError());
    CloseHandle(thread);
}

void give_way(void)
{
    SwitchToThread();
}

void ring_bell(void)
{
    AcquireSRWLockExclusive(&bell_lock);
    rings++;
    ReleaseSRWLockExclusive(&bell_lock);
    WakeAllConditionVariable(&bell);
}

void wait_for_bell(unsigned *heard)
{
    AcquireSRWLockExclusive(&bell_lock);
    while (rings == *heard)
        SleepConditionVariableSRW(&bell, &bell_lock, INFINITE, 0);
    *heard = rings;
    ReleaseSRWLockExclusive(&bell_lock);
}
