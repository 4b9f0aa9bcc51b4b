#include "coll/stock.h"

#include "util/compiler.h"

#include <stdlib.h>

/* The C library itself keeps smaller ones. */
#define WORTH_KEEPING (64 * KIB)

struct stock_block {
    struct stock_block *next;
    size_t bytes;
    _Alignas(max_align_t) char data[];
};

static struct stock_block *pop(struct stock_block **list)
{
    struct stock_block *block = *list;
    *list = block->next;
    return block;
}

static void push(struct stock_block **list, struct stock_block *block)
{
    block->next = *list;
    *list = block;
}

static struct stock_block *find_spare(struct stock *stock, size_t bytes)
{
    for (struct stock_block **link = &stock->spare; *link; link = &(*link)->next)
        if ((*link)->bytes >= bytes && (*link)->bytes / 2 < bytes) return pop(link);
    return NULL;
}

void *stock_take(struct stock *stock, size_t bytes)
{
    struct stock_block *block = find_spare(stock, bytes);
    if (!block) {
        block = malloc(sizeof *block + bytes);
        if (!block) return NULL;
        block->bytes = bytes;
    }
    push(&stock->taken, block);
    return block->data;
}

void stock_give_back(struct stock *stock, size_t most)
{
    struct stock_block *kept = NULL;
    while (stock->taken) {
        struct stock_block *block = pop(&stock->taken);
        if (block->bytes < WORTH_KEEPING || block->bytes > most) {
            free(block);
            continue;
        }
        most -= block->bytes;
        push(&kept, block);
    }
    if (!kept) return;
    stock_destroy(stock);
    stock->spare = kept;
}

void stock_destroy(struct stock *stock)
{
    while (stock->spare) free(pop(&stock->spare));
}
