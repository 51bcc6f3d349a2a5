/* Each command takes the arguments after its name, and returns the exit status. */
#ifndef COMMANDS_H
#define COMMANDS_H

int run_command(int count, char **arguments);
int bench_command(int count, char **arguments);
int classify_command(int count, char **arguments);
int selftest_command(int count, char **arguments);

#endif
