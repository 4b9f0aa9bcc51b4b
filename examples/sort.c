/* A distributed sample sort of lines of text, in the order of `LC_ALL=C sort`.
 *
 *     sinew-run -n 4 examples/sort [-o OUT] [FILE]
 *
 * Each rank reads a share of FILE ("-" is standard input), or makes up keys without one. Samples
 * give the splitters that divide the lines evenly, one all-to-all takes each line to its rank, and
 * a radix sort finishes there. The result is verified before it replaces OUT, which may be FILE. */
#define _GNU_SOURCE 1

#include <endian.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sinew.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { GENERATED_LINES = 2000000, SAMPLES_PER_RANK = 1024, KEY_BYTES = 7, FEW_LINES = 24 };

/* Lines, each ending in a newline. */
struct text {
    char *data;
    size_t bytes;
};

static sinew_comm *world;
static int rank, ranks;
static char draft[PATH_MAX + 16]; /* the output, until it is whole */

/* ---- Small helpers --------------------------------------------------------------------------- */

static _Noreturn void die(const char *why)
{
    fprintf(stderr, "sort: rank %d: %s\n", rank, why);
    if (*draft) unlink(draft);
    exit(EXIT_FAILURE);
}

static void check(int result)
{
    if (result != SINEW_OK) die(sinew_last_error());
}

static uint64_t reduce(uint64_t value, sinew_op op)
{
    check(sinew_allreduce(world, SINEW_IN_PLACE, &value, 1, SINEW_UINT64, op, NULL));
    return value;
}

/* All ranks call this. If any has failed, the first of them reports errno and all leave. */
static void require(bool succeeded, const char *verb, const char *path)
{
    int cause = errno, first = (int)reduce(succeeded ? ranks : rank, SINEW_MIN);
    if (first == ranks) return;
    if (first == rank) fprintf(stderr, "sort: cannot %s %s: %s\n", verb, path, strerror(cause));
    if (*draft) unlink(draft);
    sinew_barrier(world, NULL); /* a launcher stops the others as soon as one exits */
    sinew_finalize(world);
    exit(EXIT_FAILURE);
}

/* With room after the end for a newline, and for reading a word from there. */
static void *allocate(size_t bytes)
{
    const size_t huge_page = 2 << 20;
    void *memory = NULL;
    if (posix_memalign(&memory, bytes < huge_page ? 16 : huge_page, bytes + 16))
        die("out of memory");
    if (bytes >= huge_page) madvise(memory, bytes, MADV_HUGEPAGE);
    memset((char *)memory + bytes, 0, 16);
    return memory;
}

static uint64_t scramble(uint64_t value)
{
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 29) * 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* ---- Lines ----------------------------------------------------------------------------------- */

/* With the newline. */
static size_t line_bytes(const char *line)
{
    return (const char *)rawmemchr(line, '\n') + 1 - line;
}

static const char *end_of(struct text text)
{
    return text.data + text.bytes;
}

/* A number that sorts like the next seven bytes of a line: those bytes, then how many there are. */
static uint64_t key_at(const char *place)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t word = 0;
    memcpy(&word, place, sizeof word);
    word = le64toh(word);
    uint64_t zeroed = word ^ ones * '\n', newlines = (zeroed - ones) & ~zeroed & ones << 7;
    int length = newlines ? __builtin_ctzll(newlines) / 8 : KEY_BYTES;
    return __builtin_bswap64(word & ((UINT64_C(1) << 8 * length) - 1)) | length;
}

static bool ends_line(uint64_t key)
{
    return (key & 0xff) < KEY_BYTES;
}

static int compare_lines(const char *a, const char *b)
{
    for (;; a += KEY_BYTES, b += KEY_BYTES) {
        uint64_t key_a = key_at(a), key_b = key_at(b);
        if (key_a != key_b) return key_a < key_b ? -1 : 1;
        if (ends_line(key_a)) return 0;
    }
}

/* ---- Input ----------------------------------------------------------------------------------- */

static struct text generate_share(void)
{
    enum { DIGITS = 16 };
    size_t first = (size_t)GENERATED_LINES * rank / ranks;
    size_t count = (size_t)GENERATED_LINES * (rank + 1) / ranks - first;
    struct text text = {allocate(count * (DIGITS + 1)), 0};
    for (size_t i = first; i < first + count; i++) {
        for (uint64_t digit = 0, key = scramble(i + 1); digit < DIGITS; digit++, key >>= 4)
            text.data[text.bytes++] = "0123456789abcdef"[key & 15];
        text.data[text.bytes++] = '\n';
    }
    return text;
}

/* Goes to the first line that starts at or after `offset`. */
static off_t seek_line(FILE *file, off_t offset)
{
    fseeko(file, offset ? offset - 1 : 0, SEEK_SET);
    for (int c = 0; offset && c != '\n' && c != EOF;) c = getc_unlocked(file);
    return ftello(file);
}

static struct text read_part(FILE *file, off_t size)
{
    off_t end = seek_line(file, size * (rank + 1) / ranks);
    off_t start = seek_line(file, size * rank / ranks);
    char *data = allocate(end - start);
    return (struct text){data, fread(data, 1, end - start, file)};
}

static struct text read_all(FILE *file)
{
    struct text text = {NULL, 0};
    for (size_t room = 1 << 16;; room *= 2) {
        if (!(text.data = realloc(text.data, room + 16))) die("out of memory");
        text.bytes += fread(text.data + text.bytes, 1, room - text.bytes, file);
        if (text.bytes < room) return text;
    }
}

/* Rank 0 alone reads what cannot be divided: a pipe, or a file that not all ranks see. */
static struct text read_share(const char *path)
{
    struct stat status;
    bool is_stdin = strcmp(path, "-") == 0;
    off_t size = !is_stdin && !stat(path, &status) && S_ISREG(status.st_mode) ? status.st_size : 0;
    uint64_t least = reduce(size, SINEW_MIN), most = reduce(size, SINEW_MAX);
    bool divided = least > 0 && least == most;

    FILE *file =
        is_stdin && rank == 0 ? stdin : fopen(divided || rank == 0 ? path : "/dev/null", "r");
    require(file, "open", path);
    struct text text = divided ? read_part(file, size) : read_all(file);
    require(!ferror(file), "read", path);
    fclose(file);
    if (text.bytes && text.data[text.bytes - 1] != '\n') text.data[text.bytes++] = '\n';
    return text;
}

/* ---- Dividing the lines among the ranks ------------------------------------------------------ */

/* A line, and where it stood in the input. That breaks ties, so equal lines spread over ranks. */
struct sample {
    int rank;
    size_t offset, bytes;
    size_t weight;  /* its rank's bytes */
    char head[224]; /* the line, cut short if need be */
    char *line;     /* all of it, once the sample is a splitter: the last line of a rank's part */
    uint64_t key;
};

static int compare_to_sample(const char *line, int from, size_t offset, const struct sample *sample)
{
    int order = compare_lines(line, sample->line ? sample->line : sample->head);
    if (!order) order = from - sample->rank;
    return order ? order : (offset > sample->offset) - (offset < sample->offset);
}

static int compare_samples(const void *left, const void *right)
{
    const struct sample *a = left;
    return compare_to_sample(a->line ? a->line : a->head, a->rank, a->offset, right);
}

/* Picks lines by random bytes, so that the ranks get equal bytes rather than equal lines. */
static void take_samples(struct text text, struct sample *samples)
{
    for (size_t i = 0, start = 0, end = 0; i < SAMPLES_PER_RANK; i++) {
        samples[i] = (struct sample){.head = "\n"};
        if (!text.bytes) continue;
        size_t at = (i * text.bytes + scramble(i + rank) % text.bytes) / SAMPLES_PER_RANK;
        if (at >= end) {
            const char *newline = memrchr(text.data + end, '\n', at - end);
            start = newline ? (size_t)(newline + 1 - text.data) : end;
            end = at + line_bytes(text.data + at);
        }
        samples[i] = (struct sample){rank, start, end - start, .weight = text.bytes};
        memccpy(samples[i].head, text.data + start, '\n', sizeof samples[i].head);
        samples[i].head[sizeof samples[i].head - 1] = '\n';
    }
}

/* Only rank 0 holds all the samples, or their memory would grow as the square of the job. */
static void choose_splitters(struct text text, size_t total_bytes, struct sample *splitters)
{
    struct sample own[SAMPLES_PER_RANK], *all = allocate(rank == 0 ? ranks * sizeof own : 0);
    take_samples(text, own);
    check(sinew_gather(world, own, all, sizeof own, 0, NULL));
    if (rank == 0) qsort(all, (size_t)ranks * SAMPLES_PER_RANK, sizeof *all, compare_samples);
    size_t weight = 0, passed = 0;
    for (int r = 0; rank == 0 && r < ranks - 1; r++) {
        while (weight <= total_bytes * SAMPLES_PER_RANK / ranks * (r + 1))
            weight += all[passed++].weight;
        splitters[r] = all[passed - 1];
    }
    free(all);
    check(sinew_bcast(world, splitters, (ranks - 1) * sizeof *splitters, 0, NULL));

    for (struct sample *each = splitters; each < splitters + ranks - 1; each++) {
        each->line = allocate(each->bytes);
        if (rank == each->rank) memcpy(each->line, text.data + each->offset, each->bytes);
        check(sinew_bcast(world, each->line, each->bytes, each->rank, NULL));
        each->key = key_at(each->line);
    }
    /* Whole lines may be in another order than their heads. */
    qsort(splitters, ranks - 1, sizeof *splitters, compare_samples);
}

static int owner_of(const char *line, size_t offset, const struct sample *splitters)
{
    uint64_t key = key_at(line);
    int low = 0;
    for (int count = ranks; count > 1; count -= count / 2) {
        const struct sample *middle = &splitters[low + count / 2 - 1];
        bool beyond = key > middle->key;
        if (key == middle->key) beyond = compare_to_sample(line, rank, offset, middle) > 0;
        low += beyond * (count / 2);
    }
    return low;
}

/* Frees `text`, and returns the lines that belong to this rank. */
static struct text exchange(struct text text, size_t total_bytes)
{
    struct sample *splitters = allocate(ranks * sizeof *splitters);
    choose_splitters(text, total_bytes, splitters);
    size_t send_bytes[ranks], recv_bytes[ranks];
    memset(send_bytes, 0, sizeof send_bytes);
    for (const char *line = text.data; line < end_of(text); line += line_bytes(line))
        send_bytes[owner_of(line, line - text.data, splitters)] += line_bytes(line);

    char *packed = allocate(text.bytes), *next[ranks];
    for (int r = 0; r < ranks; r++) next[r] = r ? next[r - 1] + send_bytes[r - 1] : packed;
    for (const char *line = text.data; line < end_of(text); line += line_bytes(line)) {
        int owner = owner_of(line, line - text.data, splitters);
        next[owner] = mempcpy(next[owner], line, line_bytes(line));
    }
    for (int r = 0; r < ranks - 1; r++) free(splitters[r].line);
    free(splitters);
    free(text.data);

    check(sinew_alltoall(world, send_bytes, recv_bytes, sizeof *send_bytes, NULL));
    struct text mine = {NULL, 0};
    for (int r = 0; r < ranks; r++) mine.bytes += recv_bytes[r];
    mine.data = allocate(mine.bytes);
    check(sinew_alltoallv(world, packed, send_bytes, NULL, mine.data, recv_bytes, NULL, NULL));
    free(packed);
    return mine;
}

/* ---- Sorting within a rank ------------------------------------------------------------------- */

struct entry {
    uint64_t key;
    const char *line;
};

/* Entries whose lines agree in their first `depth` bytes, and whose keys begin there. */
struct run {
    struct entry *entries;
    size_t count, depth;
};

static void insertion_sort(struct run run)
{
    for (struct entry *next = run.entries + 1; next < run.entries + run.count; next++) {
        struct entry entry = *next, *at = next;
        for (; at > run.entries && at[-1].key >= entry.key; at--) {
            if (at[-1].key == entry.key &&
                (ends_line(entry.key) ||
                 compare_lines(at[-1].line + run.depth, entry.line + run.depth) <= 0))
                break;
            *at = at[-1];
        }
        *at = entry;
    }
}

/* Orders a run by the first eight bits in which its keys differ, and pushes the parts that are too
 * large to finish at once. Returns the new top of the stack. */
static struct run *split_run(struct run run, struct entry *scratch, struct run *top)
{
    struct entry *first = run.entries, *end = first + run.count;
    uint64_t differences = 0;
    for (struct entry *e = first; e < end; e++) differences |= e->key ^ first->key;
    if (!differences) {
        if (ends_line(first->key)) return top;
        run.depth += KEY_BYTES;
        for (struct entry *e = first; e < end; e++) e->key = key_at(e->line + run.depth);
        *top = run;
        return top + 1;
    }

    int shift = 56 - __builtin_clzll(differences | 0xff);
    size_t counts[256] = {0}, next[256] = {0};
    for (struct entry *e = first; e < end; e++) counts[e->key >> shift & 0xff]++;
    for (int digit = 1; digit < 256; digit++) next[digit] = next[digit - 1] + counts[digit - 1];
    for (struct entry *e = first; e < end; e++) scratch[next[e->key >> shift & 0xff]++] = *e;
    memcpy(first, scratch, run.count * sizeof *first);
    for (int digit = 0; digit < 256; first += counts[digit++]) {
        struct run part = {first, counts[digit], run.depth};
        if (part.count > FEW_LINES)
            *top++ = part;
        else if (part.count > 1)
            insertion_sort(part);
    }
    return top;
}

/* Frees `text`, and returns its lines in order. */
static struct text sort_locally(struct text text)
{
    size_t count = 0;
    for (const char *line = text.data; line < end_of(text); line += line_bytes(line)) count++;
    struct entry *entries = allocate(count * sizeof *entries), *entry = entries;
    for (const char *line = text.data; line < end_of(text); line += line_bytes(line))
        *entry++ = (struct entry){key_at(line), line};

    /* The scratch space then holds the result. */
    void *scratch =
        allocate(text.bytes > count * sizeof *entry ? text.bytes : count * sizeof *entry);
    struct run *stack = allocate((count / FEW_LINES + 1) * sizeof *stack), *top = stack;
    if (count) *top++ = (struct run){entries, count, 0};
    while (top > stack) top = split_run(top[-1], scratch, top - 1);
    free(stack);

    char *end = scratch;
    for (size_t i = 0; i < count; i++) {
        if (i + 16 < count) __builtin_prefetch(entries[i + 16].line);
        end = mempcpy(end, entries[i].line, line_bytes(entries[i].line));
    }
    free(entries);
    free(text.data);
    return (struct text){scratch, text.bytes};
}

/* ---- Verification, which shares no comparison with the sort ---------------------------------- */

/* Of all ranks' lines, whatever their order. */
static uint64_t checksum(struct text text)
{
    uint64_t sum = 0;
    for (const char *line = text.data; line < end_of(text); line += line_bytes(line)) {
        uint64_t hash = 0;
        for (size_t at = 0, bytes = line_bytes(line); at < bytes; at += KEY_BYTES)
            hash = scramble(hash + key_at(line + at) + 1);
        sum += hash;
    }
    return reduce(sum, SINEW_SUM);
}

static bool in_order(const char *a, const char *b)
{
    size_t length_a = line_bytes(a) - 1, length_b = line_bytes(b) - 1;
    int order = memcmp(a, b, length_a < length_b ? length_a : length_b);
    return order ? order < 0 : length_a <= length_b;
}

/* Returns the number of lines on all ranks. */
static uint64_t verify(struct text text, uint64_t input_checksum)
{
    uint64_t lines = 0;
    const char *last = "\n";
    for (const char *line = text.data; line < end_of(text); line += line_bytes(line)) {
        if (!in_order(last, line)) die("the result is out of order");
        last = line;
        lines++;
    }
    void *before = NULL;
    if (rank > 0) {
        check(sinew_recv_alloc(world, rank - 1, 0, &before, NULL, NULL));
        if (lines && !in_order(before, text.data)) die("the ranks' results overlap");
        if (!lines) last = before;
    }
    if (rank + 1 < ranks) check(sinew_send(world, rank + 1, 0, last, line_bytes(last), NULL));
    free(before);
    if (checksum(text) != input_checksum) die("the result has other lines than the input");
    return reduce(lines, SINEW_SUM);
}

/* ---- Output ---------------------------------------------------------------------------------- */

/* Rank 0 writes each rank's part in turn. */
static bool write_parts(FILE *file, struct text text)
{
    if (rank > 0) {
        check(sinew_send(world, 0, 0, text.data, text.bytes, NULL));
        return true;
    }
    fwrite(text.data, 1, text.bytes, file);
    for (int r = 1; r < ranks; r++) {
        void *data = NULL;
        sinew_status status;
        check(sinew_recv_alloc(world, r, 0, &data, &status, NULL));
        if (data) fwrite(data, 1, status.bytes, file);
        free(data);
    }
    return !ferror(file) && !fclose(file);
}

/* Beside the file, and with its owner and mode. */
static FILE *open_draft(const char *target, const struct stat *old)
{
    snprintf(draft, sizeof draft, "%s.XXXXXX", target);
    int fd = mkstemp(draft);
    if (fd < 0 || (fchown(fd, old->st_uid, old->st_gid) && errno != EPERM)) return NULL;
    return fchmod(fd, old->st_mode) ? NULL : fdopen(fd, "w");
}

/* A file is replaced only by a whole result. Returns where the report will not mix with it. */
static FILE *write_result(const char *path, struct text text)
{
    char target[PATH_MAX] = "";
    struct stat status = {0};
    FILE *file = rank == 0 ? fopen(path, "a") : NULL;
    require(rank > 0 || (file && !fstat(fileno(file), &status)), "write", path);
    bool replaces = file && S_ISREG(status.st_mode);
    if (replaces)
        file = !fclose(file) && realpath(path, target) ? open_draft(target, &status) : NULL;
    require(rank > 0 || file, "create a file beside", path);
    require(write_parts(file, text), "write", path);
    require(!replaces || !rename(draft, target), "replace", path);
    return replaces ? stdout : stderr;
}

int main(int argc, char **argv)
{
    const char *output = NULL;
    int option = 0;
    while ((option = getopt(argc, argv, "o:")) == 'o') output = optarg;
    if (option != -1 || argc - optind > 1) {
        fprintf(stderr, "usage: sort [-o OUT] [FILE]\n");
        return 2;
    }
    signal(SIGXFSZ, SIG_IGN); /* a limit on file sizes is then a failed write like any other */
    check(sinew_init(NULL, &world));
    rank = sinew_rank(world);
    ranks = sinew_size(world);

    struct text text = optind < argc ? read_share(argv[optind]) : generate_share();
    uint64_t bytes = reduce(text.bytes, SINEW_SUM), input_checksum = checksum(text);

    double start = seconds();
    if (ranks > 1 && bytes > 0) text = exchange(text, bytes);
    text = sort_locally(text);
    uint64_t most = reduce(text.bytes, SINEW_MAX);
    double elapsed = seconds() - start;

    size_t lines = verify(text, input_checksum);
    FILE *report = output ? write_result(output, text) : stdout;
    if (rank == 0)
        fprintf(report,
                "sorted and verified %zu lines (%.1f MB) on %d rank%s in %.3f s: "
                "%.0f MB/s, largest share %.0f%%\n",
                lines, (double)bytes / 1e6, ranks, ranks == 1 ? "" : "s", elapsed,
                (double)bytes / 1e6 / elapsed, bytes ? 100.0 * (double)most / (double)bytes : 0);
    free(text.data);
    check(sinew_finalize(world));
    return EXIT_SUCCESS;
}
