#include "p2p/match.h"

#include <stdlib.h>

struct key {
    int source;
    uint64_t tag;
};

/* One of a queue's tables, and the node of each entry that it uses. */
struct view {
    struct match_table *table;
    int pattern;
    int node;
};

static struct view view_of(struct match_queue *queue, int pattern)
{
    return (struct view){&queue->tables[pattern], pattern, queue->holds_receives ? 0 : pattern};
}

static int pattern_of(int source, uint64_t tag)
{
    return (source == SINEW_ANY_RANK ? ANY_RANK_BIT : 0) | (tag == SINEW_ANY_TAG ? ANY_TAG_BIT : 0);
}

static struct key key_of(struct view view, int source, uint64_t tag)
{
    return (struct key){view.pattern & ANY_RANK_BIT ? SINEW_ANY_RANK : source,
                        view.pattern & ANY_TAG_BIT ? SINEW_ANY_TAG : tag};
}

static struct match_entry *entry_of(struct view view, struct match_node *node)
{
    return container_of(node - view.node, struct match_entry, nodes);
}

static struct key key_of_node(struct view view, struct match_node *node)
{
    return key_of(view, entry_of(view, node)->source, entry_of(view, node)->tag);
}

/* Users put fields in any bits of a tag, so every bit has to reach the low ones. */
static size_t hash(struct key key)
{
    uint64_t mixed = key.tag + (uint64_t)key.source * 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93U;
    mixed = (mixed ^ mixed >> 32) * 0xd6e8feb86659fd93U;
    return mixed ^ mixed >> 32;
}

/* The pointer to the key's oldest node, or to the NULL at the end of its chain. */
static struct match_node **find_slot(struct view view, struct key key)
{
    struct match_node **slot = &view.table->buckets[hash(key) & view.table->mask];
    for (; *slot; slot = &(*slot)->chain) {
        struct key found = key_of_node(view, *slot);
        if (found.source == key.source && found.tag == key.tag) break;
    }
    return slot;
}

static void free_buckets(struct match_table *table)
{
    if (table->buckets != &table->only_bucket) free(table->buckets);
}

/* Without memory the chains just get longer. */
static void grow(struct view view)
{
    struct match_table *table = view.table;
    size_t mask = 2 * table->mask + 1;
    struct match_node **buckets = calloc(mask + 1, sizeof(struct match_node *));
    if (!buckets) return;
    for (size_t i = 0; i <= table->mask; i++)
        for (struct match_node *node = NULL; (node = table->buckets[i]);) {
            struct match_node **bucket = &buckets[hash(key_of_node(view, node)) & mask];
            table->buckets[i] = node->chain;
            node->chain = *bucket;
            *bucket = node;
        }
    free_buckets(table);
    table->buckets = buckets;
    table->mask = mask;
}

static void insert(struct view view, struct match_entry *entry)
{
    struct match_node *node = &entry->nodes[view.node];
    struct match_node **slot = find_slot(view, key_of_node(view, node));
    if (*slot) {
        list_append(&(*slot)->ring, &node->ring);
        return;
    }
    list_init(&node->ring);
    node->chain = NULL;
    *slot = node;
    if (++view.table->keys > view.table->mask + 1) grow(view);
}

static void erase(struct view view, struct match_entry *entry)
{
    struct match_node *node = &entry->nodes[view.node];
    struct match_node **slot = find_slot(view, key_of_node(view, node));
    if (list_empty(&node->ring)) {
        *slot = node->chain;
        view.table->keys--;
    } else if (*slot == node) {
        *slot = list_first(&node->ring, struct match_node, ring);
        (*slot)->chain = node->chain;
    }
    list_remove(&node->ring);
}

static void in_each_table(struct match_queue *queue, struct match_entry *entry,
                          void (*act)(struct view view, struct match_entry *entry))
{
    if (queue->holds_receives)
        act(view_of(queue, pattern_of(entry->source, entry->tag)), entry);
    else
        for (int pattern = 0; pattern < PATTERNS - 1; pattern++)
            act(view_of(queue, pattern), entry);
}

static struct match_entry *look_up(struct match_queue *queue, int pattern, int source, uint64_t tag)
{
    struct view view = view_of(queue, pattern);
    if (view.table->keys == 0) return NULL;
    struct match_node *node = *find_slot(view, key_of(view, source, tag));
    return node ? entry_of(view, node) : NULL;
}

static struct match_entry *search_tables(struct match_queue *queue, int source, uint64_t tag)
{
    if (!queue->holds_receives) return look_up(queue, pattern_of(source, tag), source, tag);
    struct match_entry *oldest = NULL;
    for (int pattern = 0; pattern < PATTERNS; pattern++) {
        struct match_entry *entry = look_up(queue, pattern, source, tag);
        if (entry && (!oldest || entry->age < oldest->age)) oldest = entry;
    }
    return oldest;
}

struct match_entry *match_search(struct match_queue *queue, int source, uint64_t tag)
{
    struct match_entry *entry = search_tables(queue, source, tag);
    if (entry) return entry;
    while (queue->newest_indexed->next != &queue->entries) {
        entry = container_of(queue->newest_indexed->next, struct match_entry, link);
        if (match_agrees(entry, source, tag)) return entry;
        entry->age = ++queue->ages;
        in_each_table(queue, entry, insert);
        queue->newest_indexed = &entry->link;
    }
    return NULL;
}

void match_unindex(struct match_queue *queue, struct match_entry *entry)
{
    in_each_table(queue, entry, erase);
    if (queue->newest_indexed == &entry->link) queue->newest_indexed = entry->link.prev;
}

void match_init(struct match_queue *queue, bool holds_receives)
{
    *queue =
        (struct match_queue){.newest_indexed = &queue->entries, .holds_receives = holds_receives};
    list_init(&queue->entries);
    for (int pattern = 0; pattern < PATTERNS; pattern++)
        queue->tables[pattern].buckets = &queue->tables[pattern].only_bucket;
}

void match_destroy(struct match_queue *queue)
{
    for (int pattern = 0; pattern < PATTERNS; pattern++) free_buckets(&queue->tables[pattern]);
}
