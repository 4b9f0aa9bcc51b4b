/* A hash table spread over all ranks, which insert and look up with no help from the owners.
 * Try: sinew-run -n 4 examples/hash_table [KEYS_PER_RANK] */
#include <inttypes.h>
#include <sinew.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VALUE_BYTES = 48 };

/* An insert claims `key` with a compare-swap, puts `value`, and only then sets `is_ready`. */
struct slot {
    uint64_t key; /* 0 while free */
    uint64_t is_ready;
    char value[VALUE_BYTES];
};

struct table {
    sinew_window *window;
    uint64_t ranks;
    uint64_t slots; /* on all ranks together */
};

struct place {
    int rank;
    size_t offset;
};

static void must(int result)
{
    if (result == SINEW_OK) return;
    fprintf(stderr, "hash_table: %s\n", sinew_last_error());
    exit(EXIT_FAILURE);
}

/* Linear probing, over slots that are dealt to the ranks in turn. */
static struct place place_of(const struct table *table, uint64_t key, uint64_t probe)
{
    uint64_t hash = (key ^ key >> 31) * UINT64_C(0x9e3779b97f4a7c15);
    uint64_t slot = ((hash ^ hash >> 29) % table->slots + probe) % table->slots;
    return (struct place){(int)(slot % table->ranks), slot / table->ranks * sizeof(struct slot)};
}

/* Returns the old value, so adding 0 reads a word that others may be changing. */
static uint64_t add(const struct table *table, struct place place, size_t field, uint64_t amount)
{
    uint64_t old = 0;
    must(sinew_atomic(table->window, place.rank, place.offset + field, SINEW_UINT64, SINEW_SUM,
                      &amount, &old, NULL));
    return old;
}

/* False if the key is there already, or the table is full. */
static bool insert(const struct table *table, uint64_t key, const char value[VALUE_BYTES])
{
    for (uint64_t probe = 0; probe < table->slots; probe++) {
        struct place place = place_of(table, key, probe);
        uint64_t owner = 0;
        must(sinew_compare_swap(table->window, place.rank, place.offset, SINEW_UINT64,
                                &(uint64_t){0}, &key, &owner, NULL));
        if (owner == key) return false;
        if (owner) continue;
        must(sinew_put(table->window, place.rank, place.offset + offsetof(struct slot, value),
                       value, VALUE_BYTES, NULL));
        must(sinew_flush(table->window, place.rank, NULL));
        add(table, place, offsetof(struct slot, is_ready), 1);
        return true;
    }
    return false;
}

static bool look_up(const struct table *table, uint64_t key, char value[VALUE_BYTES])
{
    for (uint64_t probe = 0; probe < table->slots; probe++) {
        struct place place = place_of(table, key, probe);
        uint64_t owner = add(table, place, offsetof(struct slot, key), 0);
        if (!owner) return false;
        if (owner != key) continue;
        while (!add(table, place, offsetof(struct slot, is_ready), 0)) continue;
        must(sinew_get(table->window, place.rank, place.offset + offsetof(struct slot, value),
                       value, VALUE_BYTES, NULL));
        return true;
    }
    return false;
}

static void describe(uint64_t key, char value[VALUE_BYTES])
{
    memset(value, 0, VALUE_BYTES);
    snprintf(value, VALUE_BYTES, "the value of key %" PRIu64, key);
}

int main(int argc, char **argv)
{
    char *end = "";
    uint64_t each = argc > 1 ? strtoull(argv[1], &end, 10) : 1000;
    if (argc > 2 || *end || each < 1 || each > UINT32_MAX)
        return fprintf(stderr, "usage: hash_table [KEYS_PER_RANK]\n"), EXIT_FAILURE;

    sinew_comm *world = NULL;
    must(sinew_init(NULL, &world));
    uint64_t rank = sinew_rank(world);
    struct table table = {.ranks = sinew_size(world)};
    uint64_t keys = each * table.ranks;
    table.slots = 2 * keys;
    void *slots = NULL;
    must(sinew_window_alloc(world, 2 * each * sizeof(struct slot), &slots, &table.window));

    /* Each rank tries its neighbour's keys as well as its own, so two ranks race for every key. */
    struct {
        uint64_t inserted, wrong;
    } counts = {0};
    char value[VALUE_BYTES], found[VALUE_BYTES];
    for (uint64_t i = 0; i < 2 * each; i++) {
        uint64_t key = 1 + (rank + i % 2) % table.ranks * each + i / 2;
        describe(key, value);
        counts.inserted += insert(&table, key, value);
        counts.wrong += !look_up(&table, key, found) || memcmp(found, value, VALUE_BYTES) != 0;
        counts.wrong += look_up(&table, key + keys, found);
    }
    must(sinew_allreduce(world, SINEW_IN_PLACE, &counts, 2, SINEW_UINT64, SINEW_SUM, NULL));
    if (rank == 0)
        printf("%" PRIu64 " of %" PRIu64 " keys inserted, %" PRIu64 " wrong look-ups\n",
               counts.inserted, keys, counts.wrong);
    must(sinew_window_free(table.window));
    must(sinew_finalize(world));
    return counts.inserted == keys && !counts.wrong ? EXIT_SUCCESS : EXIT_FAILURE;
}
