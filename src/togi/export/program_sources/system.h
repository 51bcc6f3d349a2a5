/* All that differs between operating systems. */
#ifndef SYSTEM_H
#define SYSTEM_H

#include <stddef.h>

double now_in_seconds(void);
void sleep_for(double seconds);
int usable_cores(void);

/* The most that the process has held in RAM, or a negative number if the system does not say. */
double peak_megabytes(void);

/* Threads last until the program ends. */
void start_thread(void (*function)(int number), int number, size_t stack_bytes);
void give_way(void);

/* The program has one bell. A thread sleeps until it has rung more often than `*heard`, and updates that. */
void ring_bell(void);
void wait_for_bell(unsigned *heard);

#endif
