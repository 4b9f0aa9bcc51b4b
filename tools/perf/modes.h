/* What sinew-perf can do. Each is collective, and returns the exit status. */
#pragma once

int benchmark(void);
int validate(void);

/* Writes to standard output if `path` is NULL. */
int tune(const char *path);
