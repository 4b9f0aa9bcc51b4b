/* Circular doubly linked lists. A head and an item are the same struct. */
#pragma once

#include "util/compiler.h"

#include <stdbool.h>

struct list {
    struct list *next;
    struct list *prev;
};

static inline void list_init(struct list *head)
{
    head->next = head->prev = head;
}

static inline bool list_empty(const struct list *head)
{
    return head->next == head;
}

static inline void list_append(struct list *head, struct list *item)
{
    item->next = head;
    item->prev = head->prev;
    head->prev->next = item;
    head->prev = item;
}

static inline void list_remove(struct list *item)
{
    item->prev->next = item->next;
    item->next->prev = item->prev;
}

/* For an item that counts as empty while it is on no list. It may be on none already. */
static inline void list_leave(struct list *item)
{
    list_remove(item);
    list_init(item);
}

#define list_first(head, type, member) container_of((head)->next, type, member)

/* The body may remove `item`, but no other. */
#define list_for_each(item, head)                                                                  \
    for (struct list * (item) = (head)->next, *item##_after = (item)->next; (item) != (head);      \
         (item) = item##_after, item##_after = (item)->next)
