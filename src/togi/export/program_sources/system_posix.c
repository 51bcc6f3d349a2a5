#define _GNU_SOURCE /* for sched_getaffinity */
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "support.h"
#include "system.h"

struct start {
    void (*function)(int number);
    int number;
};

static pthread_mutex_t bell_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t bell = PTHREAD_COND_INITIALIZER;
static unsigned rings;

double now_in_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void sleep_for(double seconds)
{
    struct timespec span = {.tv_sec = (time_t)seconds};
    span.tv_nsec = (long)(1e9 * (seconds - (double)span.tv_sec));
    nanosleep(&span, NULL);
}

static long allowed_cores(void)
{
#ifdef __linux__
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed))
        return CPU_COUNT(&allowed);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

/* A container may see every core, and have the time of a few. */
static long cores_of_quota(void)
{
    long quota, period;
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "r");
    if (!file)
        return LONG_MAX;
    int found = fscanf(file, "%ld %ld", &quota, &period);
    fclose(file);
    return found == 2 && period > 0 ? (quota + period - 1) / period : LONG_MAX;
}

int usable_cores(void)
{
    long allowed = allowed_cores(), quota = cores_of_quota();
    long cores = allowed < quota ? allowed : quota;
    return cores > 0 ? (int)cores : 1;
}

double peak_megabytes(void)
{
    struct rusage usage;
    if (getrusage(RUSAGE_SELF, &usage))
        return -1;
#ifdef __APPLE__
    return (double)usage.ru_maxrss / (1024 * 1024);
#else
    return (double)usage.ru_maxrss / 1024;
#endif
}

static void *enter_thread(void *argument)
{
    const struct start *start = argument;
    start->function(start->number);
    return NULL;
}

void start_thread(void (*function)(int number), int number, size_t stack_bytes)
{
    struct start *start = allocate(1, sizeof *start);
    *start = (struct start){function, number};
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (stack_bytes + page - 1) / page * page);
    pthread_t thread;
    int error = pthread_create(&thread, &attributes, enter_thread, start);
    if (error)
        fail("thread %d cannot be started: %s.", number, strerror(error));
    pthread_attr_destroy(&attributes);
}

void give_way(void)
{
    sched_yield();
}

void ring_bell(void)
{
    pthread_mutex_lock(&bell_lock);
    rings++;
    pthread_mutex_unlock(&bell_lock);
    pthread_cond_broadcast(&bell);
}

void wait_for_bell(unsigned *heard)
{
    pthread_mutex_lock(&bell_lock);
    while (rings == *heard)
        pthread_cond_wait(&bell, &bell_lock);
    *heard = rings;
    pthread_mutex_unlock(&bell_lock);
}
