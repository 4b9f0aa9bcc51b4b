/* Descriptors that a forked child must not keep: while it had one, the other end would not notice
 * this process's death, and what the descriptor holds would not be freed. */
#pragma once

/* Returns `fd`, which may be negative, and leaves errno alone. */
int descriptor_withhold(int fd);

/* For one that was withheld. */
void descriptor_close(int fd);
