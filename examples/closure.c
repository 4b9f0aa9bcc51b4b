/* The transitive closure of a directed graph: every pair of nodes that a path joins.
 *
 *     sinew-run -n 4 examples/closure [-l] [FILE]
 *
 * FILE has an edge on each line, as two node numbers; without it the graph is made up. -l lists the
 * pairs. A path is kept by the rank that owns its last node, along with the edges that leave that
 * node. Each round lengthens the newest paths by an edge, and one exchange takes them to their next
 * owners, which cannot know how many are coming. */
#define _GNU_SOURCE 1

#include <ctype.h>
#include <errno.h>
#include <error.h>
#include <inttypes.h>
#include <sinew.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NO_NODE UINT64_MAX
#define SEPARATORS ",;\t \"\r\n"

enum { GENERATED_NODES = 4000, SAMPLES = 16 };

struct pair {
    uint64_t from, to;
};

struct pairs {
    struct pair *at;
    size_t count, room;
};

static sinew_comm *world;
static int rank, ranks;

static void check(int result)
{
    if (result != SINEW_OK) error(EXIT_FAILURE, 0, "rank %d: %s", rank, sinew_last_error());
}

static void *resize(void *memory, size_t count, size_t size)
{
    if (!(memory = reallocarray(memory, count + 1, size))) error(EXIT_FAILURE, 0, "out of memory");
    return memory;
}

static uint64_t sum_over_ranks(uint64_t value)
{
    check(sinew_allreduce(world, SINEW_IN_PLACE, &value, 1, SINEW_UINT64, SINEW_SUM, NULL));
    return value;
}

static uint64_t hash(uint64_t value)
{
    for (int i = 0; i < 2; i++) value = (value ^ value >> 31) * 0x9e3779b97f4a7c15 + 1;
    return value ^ value >> 32;
}

/* ---- Lists and sets of pairs ----------------------------------------------------------------- */

static void append(struct pairs *list, struct pair pair)
{
    if (list->count == list->room)
        list->at = resize(list->at, list->room = 2 * list->room + 64, sizeof pair);
    list->at[list->count++] = pair;
}

static int compare(const void *left, const void *right)
{
    const struct pair *a = left, *b = right;
    if (a->from != b->from) return a->from < b->from ? -1 : 1;
    return (a->to > b->to) - (a->to < b->to);
}

static struct pairs sorted(struct pairs list)
{
    if (list.count) qsort(list.at, list.count, sizeof *list.at, compare);
    return list;
}

static struct pair *slot_for(const struct pairs *set, struct pair pair)
{
    for (size_t i = hash(hash(pair.from) + pair.to);; i++) {
        struct pair *slot = &set->at[i & (set->room - 1)];
        if (slot->from == NO_NODE || compare(slot, &pair) == 0) return slot;
    }
}

/* Adds to a hash table, and says whether the pair is new. */
static bool insert(struct pairs *set, struct pair pair)
{
    if (set->count >= set->room / 4 * 3) {
        struct pairs old = *set;
        set->room = old.room ? 2 * old.room : 64;
        set->at = memset(resize(NULL, set->room, sizeof pair), 0xff, set->room * sizeof pair);
        for (size_t i = 0; i < old.room; i++)
            if (old.at[i].from != NO_NODE) *slot_for(set, old.at[i]) = old.at[i];
        free(old.at);
    }
    struct pair *slot = slot_for(set, pair);
    if (slot->from != NO_NODE) return false;
    *slot = pair;
    set->count++;
    return true;
}

/* Appends each path that is `path` and one more of the sorted `edges`. */
static void lengthen(struct pair path, struct pairs edges, struct pairs *longer)
{
    size_t low = 0;
    for (size_t high = edges.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (edges.at[middle].from < path.to)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < edges.count && edges.at[low].from == path.to; low++)
        append(longer, (struct pair){path.from, edges.at[low].to});
}

/* ---- The closure ----------------------------------------------------------------------------- */

static size_t owner_of_start(struct pair pair)
{
    return hash(pair.from) % ranks;
}

static size_t owner_of_end(struct pair pair)
{
    return hash(pair.to) % ranks;
}

/* Sends each pair to its owner. Returns those that arrive here, which stay in `inbox`. */
static struct pairs deliver(struct pairs list, size_t (*owner)(struct pair), sinew_inbox *inbox)
{
    size_t bytes[ranks], next[ranks];
    memset(bytes, 0, sizeof bytes);
    for (size_t i = 0; i < list.count; i++) bytes[owner(list.at[i])] += sizeof *list.at;
    for (int r = 0; r < ranks; r++) next[r] = r ? next[r - 1] + bytes[r - 1] / sizeof *list.at : 0;
    struct pair *packed = resize(NULL, list.count, sizeof *packed);
    for (size_t i = 0; i < list.count; i++) packed[next[owner(list.at[i])]++] = list.at[i];

    check(sinew_exchange(world, packed, bytes, NULL, inbox, NULL));
    free(packed);
    return (struct pairs){.at = inbox->data, .count = inbox->bytes / sizeof *packed};
}

/* Returns this rank's part of the closure. */
static struct pairs close_graph(struct pairs graph)
{
    sinew_inbox edge_inbox = {0}, path_inbox = {0};
    struct pairs edges = sorted(deliver(graph, owner_of_start, &edge_inbox));
    struct pairs known = {0}, longer = {0};
    for (struct pairs paths = graph; sum_over_ranks(paths.count); paths = longer) {
        struct pairs arrived = deliver(paths, owner_of_end, &path_inbox);
        longer.count = 0;
        for (size_t i = 0; i < arrived.count; i++)
            if (insert(&known, arrived.at[i])) lengthen(arrived.at[i], edges, &longer);
    }
    free(longer.at);
    sinew_inbox_free(&edge_inbox);
    sinew_inbox_free(&path_inbox);

    for (size_t i = 0, kept = 0; i < known.room; i++)
        if (known.at[i].from != NO_NODE) known.at[kept++] = known.at[i];
    return known;
}

/* Rank 0 searches the whole graph by itself from a few nodes, and must reach the same ones. */
static void verify(struct pairs graph, struct pairs closure)
{
    for (size_t sample = 0; sample < SAMPLES; sample++) {
        uint64_t start = graph.count ? graph.at[graph.count * sample / SAMPLES].from : NO_NODE;
        check(sinew_bcast(world, &start, sizeof start, 0, NULL));
        uint64_t difference = 0;
        for (size_t i = 0; i < closure.count; i++)
            if (closure.at[i].from == start) difference += hash(closure.at[i].to);

        struct pairs seen = {0}, stack = {0};
        lengthen((struct pair){start, start}, graph, &stack);
        while (stack.count) {
            struct pair path = stack.at[--stack.count];
            if (!insert(&seen, path)) continue;
            difference -= hash(path.to);
            lengthen(path, graph, &stack);
        }
        free(seen.at);
        free(stack.at);
        if (sum_over_ranks(difference))
            error(EXIT_FAILURE, 0, "the paths from node %" PRIu64 " are wrong", start);
    }
}

/* ---- Input and output ------------------------------------------------------------------------ */

/* Like citations: each node points to four earlier ones. */
static struct pairs generate_graph(void)
{
    struct pairs graph = {0};
    for (uint64_t i = 4; i < 4 * (uint64_t)GENERATED_NODES; i++)
        append(&graph, (struct pair){i / 4, hash(i) % (i / 4)});
    return graph;
}

static bool parse_node(const char *field, uint64_t *node)
{
    return field && !field[strspn(field, "0123456789")] &&
           (*node = strtoull(field, NULL, 10)) != NO_NODE;
}

static bool begins_with_any(const char *text, const char *const *words)
{
    while (*words && strncasecmp(text, *words, strlen(*words)) != 0) words++;
    return *words;
}

static bool has_number(const char *text)
{
    for (; *text; text += strcspn(text, SEPARATORS)) {
        text += strspn(text, SEPARATORS "+-.");
        if (isdigit((unsigned char)*text)) return true;
    }
    return false;
}

/* Comments begin with # or %. A header may come before the edges, and may put the target first. */
static struct pairs read_graph(const char *path)
{
    static const char *const targets[] = {"to", "target", "dst", "dest", NULL};
    static const char *const failed_cells[] = {"#N/A",  "#REF!",  "#VALUE!", "#DIV/0!",
                                               "#NUM!", "#NAME?", "#NULL!",  NULL};
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "r");
    if (!file) error(EXIT_FAILURE, errno, "cannot open %s", path);
    struct pairs graph = {0};
    bool has_header = false, is_reversed = false;
    char *line = NULL;
    size_t room = 0;
    ssize_t length = 0;
    for (unsigned number = 1; (length = getline(&line, &room, file)) >= 0; number++) {
        if (memchr(line, 0, length))
            error_at_line(EXIT_FAILURE, 0, path, number, "not text; save the file as UTF-8");
        char *text = strncmp(line, "\xef\xbb\xbf", 3) == 0 ? line + 3 : line;
        if (strpbrk(text + strcspn(text, "\r"), "0123456789"))
            error_at_line(EXIT_FAILURE, 0, path, number, "end the lines with LF or CRLF, not CR");
        if (begins_with_any(text, failed_cells))
            error_at_line(EXIT_FAILURE, 0, path, number, "a spreadsheet's error is not a node");
        text[strcspn(text, "#%")] = '\0';
        text += strspn(text, SEPARATORS);
        if (!*text) continue;
        if (!graph.count && !has_header && !has_number(text)) {
            has_header = true;
            is_reversed = begins_with_any(text, targets);
            continue;
        }
        uint64_t a = 0, b = 0;
        if (!parse_node(strtok(text, SEPARATORS), &a) ||
            !parse_node(strtok(NULL, SEPARATORS), &b) || strtok(NULL, SEPARATORS))
            error_at_line(EXIT_FAILURE, 0, path, number,
                          "expected just two node numbers, in plain digits and below 2^64 - 1; "
                          "remove other columns, and put # before a remark");
        append(&graph, is_reversed ? (struct pair){b, a} : (struct pair){a, b});
    }
    if (ferror(file)) error(EXIT_FAILURE, errno, "cannot read %s", path);
    if (!graph.count) error(EXIT_FAILURE, 0, "%s has no edges", path);
    free(line);
    fclose(file);
    return graph;
}

static void list_pairs(struct pairs closure)
{
    sinew_inbox inbox = {0};
    size_t bytes = closure.count * sizeof *closure.at;
    check(sinew_exchange_sparse(world, 1, &(int){0}, closure.at, &bytes, NULL, &inbox, NULL));
    struct pairs all = sorted((struct pairs){inbox.data, inbox.bytes / sizeof *all.at, 0});
    for (size_t i = 0; i < all.count; i++)
        printf("%" PRIu64 " %" PRIu64 "\n", all.at[i].from, all.at[i].to);
    if (fflush(stdout) || ferror(stdout)) error(EXIT_FAILURE, errno, "cannot write the pairs");
    sinew_inbox_free(&inbox);
}

int main(int argc, char **argv)
{
    bool lists = false;
    int option = 0;
    while ((option = getopt(argc, argv, "l")) == 'l') lists = true;
    if (option != -1 || argc - optind > 1) error(2, 0, "usage: closure [-l] [FILE]");
    check(sinew_init(NULL, &world));
    rank = sinew_rank(world);
    ranks = sinew_size(world);

    struct pairs graph = {0};
    if (rank == 0) graph = sorted(optind < argc ? read_graph(argv[optind]) : generate_graph());
    struct pairs closure = close_graph(graph);
    verify(graph, closure);

    uint64_t total = sum_over_ranks(closure.count);
    if (lists) list_pairs(closure);
    if (rank == 0)
        fprintf(lists ? stderr : stdout,
                "%zu edges join %" PRIu64 " pairs of nodes; spot checks agree\n", graph.count,
                total);
    free(graph.at);
    free(closure.at);
    check(sinew_finalize(world));
    return EXIT_SUCCESS;
}
