/* The queues in which receives wait for messages, and messages for receives.
 *
 * Most programs match the oldest entry, which takes one comparison. An entry that a search passes
 * over moves into hash tables, one for each pattern of wildcards, and is never scanned again. So a
 * match costs constant time on average however long the queue, and in-order traffic never hashes.
 */
#pragma once

#include "util/list.h"

#include <sinew.h>

enum { ANY_RANK_BIT = 1, ANY_TAG_BIT = 2, PATTERNS = 4 };

/* Entries with equal keys form a ring, oldest first. Only the oldest is in the bucket's chain. */
struct match_node {
    struct list ring;
    struct match_node *chain;
};

struct match_entry {
    struct list link;
    uint64_t tag;
    int source;
    uint64_t age; /* from 1, once indexed */
    /* A receive is in the table of its own pattern. A message is in all but the last, which the
     * list itself serves. */
    struct match_node nodes[PATTERNS - 1];
};

struct match_table {
    struct match_node **buckets;
    size_t mask;
    size_t keys;
    struct match_node *only_bucket;
};

struct match_queue {
    struct list entries;         /* oldest first */
    struct list *newest_indexed; /* it and all before it are in the tables */
    uint64_t ages;
    bool holds_receives;
    struct match_table tables[PATTERNS];
};

void match_init(struct match_queue *queue, bool holds_receives);
void match_destroy(struct match_queue *queue);

static inline void match_append(struct match_queue *queue, struct match_entry *entry, int source,
                                uint64_t tag)
{
    entry->source = source;
    entry->tag = tag;
    entry->age = 0;
    list_append(&queue->entries, &entry->link);
}

static inline bool match_agrees(const struct match_entry *entry, int source, uint64_t tag)
{
    return (entry->source == source || entry->source == SINEW_ANY_RANK ||
            source == SINEW_ANY_RANK) &&
           (entry->tag == tag || entry->tag == SINEW_ANY_TAG || tag == SINEW_ANY_TAG);
}

struct match_entry *match_search(struct match_queue *queue, int source, uint64_t tag);

/* The oldest entry that agrees, or NULL. Only a search for messages may have wildcards. */
static inline struct match_entry *match_find(struct match_queue *queue, int source, uint64_t tag)
{
    if (list_empty(&queue->entries)) return NULL;
    struct match_entry *oldest = list_first(&queue->entries, struct match_entry, link);
    return likely(match_agrees(oldest, source, tag)) ? oldest : match_search(queue, source, tag);
}

void match_unindex(struct match_queue *queue, struct match_entry *entry);

static inline void match_remove(struct match_queue *queue, struct match_entry *entry)
{
    if (unlikely(entry->age)) match_unindex(queue, entry);
    list_remove(&entry->link);
}
