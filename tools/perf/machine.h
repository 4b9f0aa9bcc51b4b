/* What a bug report needs to know of the job and its machines. */
#pragma once

/* Rank 0's own, which needs no job: so it is there even if none can start. */
void print_machine(void);

/* Collective. */
void print_hosts(void);
