/* Memory that lasts as long as a collective. The next may use it again, since the C library gives
 * large blocks back to the kernel, and to fault them in costs more than to send them. */
#pragma once

#include <stddef.h>

struct stock_block;

/* A communicator's. Starts zeroed. */
struct stock {
    struct stock_block *taken; /* by the running collective */
    struct stock_block *spare;
};

/* NULL when memory is out. */
void *stock_take(struct stock *stock, size_t bytes);

/* Ends all that were taken, and keeps up to `most` bytes of them in place of any older ones. */
void stock_give_back(struct stock *stock, size_t most);

void stock_destroy(struct stock *stock);
