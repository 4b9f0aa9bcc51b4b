/* What sinew-perf can do. Each is collective, and returns the exit status. */
#pragma once

int benchmark(void);
int validate(void);
int tune(void);
