#define _GNU_SOURCE /* for MAP_ANONYMOUS */
#include "child.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

static void report_death(const char *name, unsigned seconds, int signal_number)
{
    const char *hint = signal_number == SIGILL ? ", as if the board lacked a feature of the target" : "";
    if (signal_number == SIGALRM)
        printf("%s: it took more than %u s\n", name, seconds);
    else
        printf("%s: it crashed: %s%s\n", name, strsignal(signal_number), hint);
}

void run_in_child(const char *name, unsigned seconds, void (*job)(const void *), const void *argument)
{
    fflush(stdout); /* or both processes would print what is pending */
    pid_t child = fork();
    if (!child) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        job(argument);
        exit(EXIT_SUCCESS);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        fail("a process cannot be started: %s.", strerror(errno));
    if (WIFSIGNALED(status))
        report_death(name, seconds, WTERMSIG(status));
    else if (WEXITSTATUS(status))
        exit(WEXITSTATUS(status));
}

void *allocate_pages(size_t bytes)
{
    void *pages = mmap(NULL, bytes ? bytes : 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        fail("out of memory: %zu bytes cannot be had.", bytes);
    return pages;
}

unsigned char *load_pages(const char *path, size_t bytes, size_t copies)
{
    unsigned char *pages = allocate_pages(bytes * copies);
    FILE *file = fopen(path, "rb");
    if (!file || fread(pages, 1, bytes, file) != bytes)
        fail("'%s' did not arrive whole.", path);
    fclose(file);
    for (size_t copy = 1; copy < copies; copy++)
        memcpy(pages + copy * bytes, pages, bytes);
    return pages;
}
