#include "job/census.h"

#include "core/outbox.h"
#include "core/progress.h"
#include "util/copy.h"

#include <limits.h>
#include <stdlib.h>

enum letter_kind { ASK, REPORT, VERDICT };

enum { MARKS_BYTES_MAX = 1 << 24 };

/* It comes in packets whose tag is the key, and whose value is the kind and then the length. */
struct letter {
    struct list link;
    struct peer *peer; /* NULL for a verdict of this rank's */
    int rank;          /* of the sender */
    enum letter_kind kind;
    uint64_t key;
    size_t bytes;
    size_t arrived;
    uint8_t marks[];
};

struct censuses {
    struct list arriving;
    struct list unread;
    struct list verdicts; /* kept to the end, for members that are yet to ask */
    uint64_t letters;     /* that have come so far */
    /* So that a rank can take part without memory. It is on no list, or among the verdicts. */
    struct letter *spare;
    bool is_spare_in_use;
};

static size_t marks_bytes(size_t ranks)
{
    return divide_up(ranks + CENSUS_NO_FLAG, CHAR_BIT);
}

static void marks_add(uint8_t *marks, int index)
{
    marks[index / CHAR_BIT] |= 1 << index % CHAR_BIT;
}

/* Behind its marks, a letter of this rank's has as many for those that have reported. */
static struct letter *allocate_own_letter(size_t ranks)
{
    struct letter *letter = malloc(sizeof *letter + 2 * marks_bytes(ranks));
    if (letter) list_init(&letter->link);
    return letter;
}

static struct letter *letter_at(struct list *link)
{
    return container_of(link, struct letter, link);
}

static void destroy(struct letter *letter)
{
    list_remove(&letter->link);
    free(letter);
}

static void post(struct peer *peer, const struct letter *letter, enum letter_kind kind)
{
    size_t bytes = kind == ASK ? 0 : letter->bytes;
    struct header header = {route_make(PACKET_CENSUS, 0) | route_origin(0, letter->rank),
                            letter->key, (uint64_t)kind << 32 | bytes};
    size_t done = 0;
    do
        outbox_notify(peer, header, letter->marks + done,
                      min_size(bytes - done, NOTICE_PAYLOAD_MAX));
    while ((done += NOTICE_PAYLOAD_MAX) < bytes);
}

/* ---- Letters that come ----------------------------------------------------------------------- */

static const struct letter *find_verdict(struct censuses *censuses, uint64_t key)
{
    for (struct list *item = censuses->verdicts.prev; item != &censuses->verdicts;
         item = item->prev)
        if (letter_at(item)->key == key) return letter_at(item);
    return NULL;
}

static void answer(struct letter *letter, const struct letter *verdict)
{
    if (letter->kind != VERDICT) post(letter->peer, verdict, VERDICT);
    destroy(letter);
}

static void move_to(struct list *list, struct letter *letter)
{
    list_remove(&letter->link);
    list_append(list, &letter->link);
}

/* A sender's letters do not interleave. */
static struct letter *letter_for(struct peer *peer, const struct header *header)
{
    struct list *arriving = &peer->context->censuses->arriving;
    list_for_each (item, arriving)
        if (letter_at(item)->peer == peer) return letter_at(item);
    size_t bytes = (uint32_t)header->value;
    if (header->value >> 32 > VERDICT || bytes > MARKS_BYTES_MAX) return NULL;
    struct letter *letter = malloc(sizeof *letter + bytes);
    if (!letter) return NULL;
    *letter = (struct letter){.peer = peer,
                              .rank = (int)route_source(header->route),
                              .kind = header->value >> 32,
                              .key = header->tag,
                              .bytes = bytes};
    list_append(arriving, &letter->link);
    return letter;
}

static void on_packet(struct peer *peer, const struct header *header, const void *payload,
                      size_t bytes)
{
    struct censuses *censuses = peer->context->censuses;
    struct letter *letter = letter_for(peer, header);
    if (!letter || bytes > letter->bytes - letter->arrived) {
        peer_lose(peer, "its list of lost ranks could not be kept");
        return;
    }
    copy_bytes(letter->marks + letter->arrived, payload, bytes);
    if ((letter->arrived += bytes) < letter->bytes) return;
    const struct letter *verdict = find_verdict(censuses, letter->key);
    if (verdict)
        answer(letter, verdict);
    else
        move_to(&censuses->unread, letter);
    censuses->letters++;
}

int censuses_open(struct context *context)
{
    struct censuses *censuses = context->censuses = calloc(1, sizeof *censuses);
    if (!censuses) return fail_memory("a context");
    list_init(&censuses->arriving);
    list_init(&censuses->unread);
    list_init(&censuses->verdicts);
    context->handlers[PACKET_CENSUS] = on_packet;
    censuses->spare = allocate_own_letter(context->peer_count);
    return censuses->spare ? SINEW_OK : fail_memory("a context");
}

void censuses_close(struct context *context)
{
    struct censuses *censuses = context->censuses;
    if (!censuses) return;
    if (censuses->spare) destroy(censuses->spare);
    struct list *lists[] = {&censuses->arriving, &censuses->unread, &censuses->verdicts};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_for_each (item, lists[i]) free(letter_at(item));
    free(censuses);
}

/* ---- Taking part ----------------------------------------------------------------------------- */

struct census {
    sinew_comm *comm;
    const uint8_t *earlier;
    struct letter *own; /* this rank's marks, with those of the reports; in the end, the verdict */
    uint8_t *reported;
    struct list read; /* letters that await the verdict */
    uint64_t letters;
    int leader;
    bool has_written; /* to the leader, or as the leader to all */
    int counted;      /* the ranks below have reported, or are marked */
    bool is_decided;
};

static struct peer *member(const struct census *census, int rank)
{
    return peer_get(census->comm->context, comm_member(census->comm, rank));
}

/* Makes no connection. */
static bool is_absent(const struct census *census, int rank)
{
    const struct context *context = census->comm->context;
    const struct peer *peer = context->peers[comm_member(census->comm, rank)];
    if (census->earlier && marks_have(census->earlier, rank)) return true;
    if (!peer) return false;
    return context->state == PEER_OPEN ? peer->state != PEER_OPEN
                                       : peer->state == PEER_LOST || peer->is_gone;
}

static void mark_the_absent(struct census *census)
{
    for (int rank = 0; rank < census->comm->size; rank++)
        if (is_absent(census, rank)) marks_add(census->own->marks, rank);
}

/* A verdict from a rank that is lost by now may be one that its successor never saw. One that went
 * on to finalize had sent it to all. */
static bool is_binding(const struct census *census, const struct letter *verdict)
{
    if (census->comm->context->state != PEER_OPEN) return !is_absent(census, verdict->rank);
    return verdict->peer->state != PEER_LOST;
}

/* Of two living ranks that have lost each other, the first to report stays. */
static void read_letter(struct census *census, const struct letter *letter)
{
    const sinew_comm *comm = census->comm;
    uint8_t *marks = census->own->marks;
    if (letter->kind == ASK || letter->bytes != census->own->bytes ||
        !comm_has_rank(comm, letter->rank) || comm_member(comm, letter->rank) != letter->peer->id)
        return;
    if (letter->kind == VERDICT && is_binding(census, letter)) {
        memcpy(marks, letter->marks, letter->bytes);
        census->is_decided = true;
    } else if (letter->kind == REPORT && !marks_have(marks, letter->rank) &&
               !is_absent(census, letter->rank)) {
        for (size_t i = 0; i < letter->bytes; i++) marks[i] |= letter->marks[i];
        marks_add(census->reported, letter->rank);
    }
}

static void read_letters(struct census *census)
{
    struct censuses *censuses = census->comm->context->censuses;
    if (census->letters == censuses->letters) return;
    census->letters = censuses->letters;
    list_for_each (item, &censuses->unread) {
        if (letter_at(item)->key != census->own->key) continue;
        if (!census->is_decided) read_letter(census, letter_at(item));
        move_to(&census->read, letter_at(item));
    }
}

/* Without the memory for a peer, it is tried again at the next turn. */
static void write_letters(struct census *census)
{
    const sinew_comm *comm = census->comm;
    bool leads = census->leader == comm->rank;
    mark_the_absent(census);
    for (int rank = census->leader + leads; rank < (leads ? comm->size : census->leader + 1);
         rank++) {
        if (is_absent(census, rank)) continue;
        struct peer *peer = member(census, rank);
        if (!peer) return;
        post(peer, census->own, leads ? ASK : REPORT);
    }
    census->has_written = true;
}

static bool has_counted_all(struct census *census)
{
    for (; census->counted < census->comm->size; census->counted++) {
        int rank = census->counted;
        if (!marks_have(census->reported, rank) && !marks_have(census->own->marks, rank) &&
            !is_absent(census, rank))
            return false;
    }
    mark_the_absent(census);
    return true;
}

static bool is_decided(void *subject)
{
    struct census *census = subject;
    read_letters(census);
    if (census->is_decided) return true;
    for (; is_absent(census, census->leader); census->leader++) census->has_written = false;
    if (!census->has_written) write_letters(census);
    return census->is_decided = census->leader == census->comm->rank && has_counted_all(census);
}

static bool has_own_letter(void *subject)
{
    struct census *census = subject;
    struct censuses *censuses = census->comm->context->censuses;
    if (!census->own) census->own = allocate_own_letter(census->comm->size);
    if (census->own || censuses->is_spare_in_use) return census->own;
    census->own = censuses->spare;
    list_remove(&census->own->link);
    return censuses->is_spare_in_use = true;
}

const uint8_t *census_take(sinew_comm *comm, uint64_t key, const uint8_t *earlier,
                           enum census_flag flag)
{
    struct censuses *censuses = comm->context->censuses;
    struct census census = {.comm = comm, .earlier = earlier, .letters = censuses->letters - 1};
    list_init(&census.read);
    progress_until(comm->context, has_own_letter, &census, SINEW_FOREVER);

    struct letter *own = census.own;
    *own = (struct letter){.rank = comm->rank, .key = key, .bytes = marks_bytes(comm->size)};
    memset(own->marks, 0, 2 * own->bytes);
    if (own == censuses->spare) flag = CENSUS_LACKS_MEMORY;
    if (flag != CENSUS_NO_FLAG) marks_add(own->marks, comm->size + (int)flag);
    census.reported = own->marks + own->bytes;
    marks_add(census.reported, comm->rank);
    mark_the_absent(&census);
    progress_until(comm->context, is_decided, &census, SINEW_FOREVER);

    list_append(&censuses->verdicts, &own->link);
    list_for_each (item, &census.read) answer(letter_at(item), own);
    if (own == censuses->spare) censuses->is_spare_in_use = false;
    return own->marks;
}
