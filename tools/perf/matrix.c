#include "perf/matrix.h"

#include "common/cli.h"
#include "util/compiler.h"

#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

#define MAX_COUNT (MIB * MIB)

struct reader {
    const char *path;
    char *problem;
    struct text text;
    size_t size;
    size_t *counts;
    size_t rows;
    bool has_labels;   /* the heading shows that each row begins with one */
    bool needs_labels; /* and it is no title, whose words could be as many by chance */
    char separator;    /* of the latest line */
    long first_label;
    char **fields; /* of the latest line: those that a row could have, and one more */
    size_t field_count;
};

static PRINTF_LIKE(2) bool refuse(struct reader *reader, const char *format, ...)
{
    int length = snprintf(reader->problem, MATRIX_PROBLEM_MAX, "%.200s, line %u: ", reader->path,
                          reader->text.line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reader->problem + length, MATRIX_PROBLEM_MAX - length, format, arguments);
    va_end(arguments);
    return false;
}

static char *find_unquoted(char *text, char wanted)
{
    for (bool is_quoted = false; *text; text++) {
        is_quoted ^= *text == '"';
        if (*text == wanted && !is_quoted) return text;
    }
    return NULL;
}

/* A line has one separator, so that 1,024 between semicolons is never taken for two counts. */
static void split(struct reader *reader, char *line)
{
    const char *separator = ";\t|, ";
    while (*separator != ' ' && !find_unquoted(line, *separator)) separator++;
    reader->separator = *separator;
    reader->field_count = 0;
    for (size_t seen = 0; line; seen++) {
        char *field = *separator == ' ' ? line + strspn(line, " ") : line;
        line = find_unquoted(field, *separator);
        if (line) *line++ = '\0';
        field = text_trim(text_unquote(text_trim(field, " \t")), " ");
        if (seen <= reader->size + 1) reader->fields[seen] = field;
        if (*field) reader->field_count = seen + 1;
    }
}

static bool is_numeric(const char *field)
{
    return isdigit((unsigned char)field[strspn(field, "+-.")]);
}

/* Programs write 1024.0 and 1.024e3, but 1.000 may be a thousand. */
static bool read_count(const char *field, size_t *count)
{
    if (text_to_size(field, count)) return *count <= MAX_COUNT;
    const char *point = strchr(field, '.');
    if (field[strspn(field, "0123456789.eE+")] || (point && strlen(point) == strlen(".000")))
        return false;
    char *end = NULL;
    double value = strtod(field, &end);
    if (end == field || *end || value != floor(value) || value > (double)MAX_COUNT) return false;
    *count = (size_t)value;
    return true;
}

/* Labels such as "rank 3" that are out of order mean a matrix that is out of order. */
static bool check_label(struct reader *reader, const char *label, size_t index)
{
    const char *digits = label + strlen(label);
    while (digits > label && isdigit((unsigned char)digits[-1])) digits--;
    long number = *digits && strlen(digits) < 10 ? strtol(digits, NULL, 10) : -1;
    if (index == 0) reader->first_label = number;
    if (number < 0 || reader->first_label < 0 || number == reader->first_label + (long)index)
        return true;
    return refuse(reader, "\"%.40s\" is out of order; rows and columns go by rank", label);
}

/* A title, or the columns' names. Names that are numbers count from 0, after a corner. */
static bool is_heading(const struct reader *reader)
{
    size_t count = min_size(reader->field_count, reader->size + 2);
    const char *first = *reader->fields;
    bool has_number = false;
    bool counts_up = count == reader->size + 1 && !strpbrk(first, "0123456789");
    for (long i = 1, number = 0; i < (long)count; i++) {
        has_number |= is_numeric(reader->fields[i]);
        counts_up &= read_whole_number(reader->fields[i], i - 1, i - 1, &number);
    }
    return !reader->rows && !is_numeric(first) &&
           (!has_number || (counts_up && !reader->has_labels));
}

static bool read_heading(struct reader *reader)
{
    size_t corner = reader->field_count - reader->size;
    reader->has_labels = corner == 1;
    reader->needs_labels = reader->has_labels && reader->separator != ' ';
    if (reader->field_count == 3 && strcasecmp(reader->fields[2], "bytes") == 0 &&
        reader->separator != ' ')
        return refuse(reader, "this heads a list of pairs; give a row for each sender and a "
                              "column for each receiver");
    for (size_t i = 0; corner <= 1 && i < reader->size; i++)
        if (!check_label(reader, reader->fields[corner + i], i)) return false;
    return true;
}

static bool read_row(struct reader *reader)
{
    size_t size = reader->size;
    bool has_label =
        reader->field_count == size + 1 && (reader->has_labels || !is_numeric(*reader->fields));
    /* Or a row whose last cell is empty would have its label taken for a count. */
    if (reader->needs_labels && !has_label)
        return refuse(reader, "there are %zu columns, but the heading has %zu", reader->field_count,
                      size + 1);
    if (reader->field_count != size + has_label)
        return refuse(reader, "there are %zu columns, but the job has %zu ranks",
                      reader->field_count, size);
    if (reader->rows == size)
        return refuse(reader,
                      "there are more rows than the job's %zu ranks; if the first is a "
                      "heading, put # before it",
                      size);
    if (has_label && !check_label(reader, *reader->fields, reader->rows)) return false;
    for (size_t i = 0; i < size; i++)
        if (!read_count(reader->fields[has_label + i], &reader->counts[reader->rows * size + i]))
            return refuse(reader,
                          "column %zu has \"%.40s\"; write a whole number of bytes up to 1024G, "
                          "with no separator for thousands",
                          has_label + i + 1, reader->fields[has_label + i]);
    reader->rows++;
    return true;
}

size_t *matrix_read(const char *path, size_t size, char problem[MATRIX_PROBLEM_MAX])
{
    struct reader reader = {.path = path, .problem = problem, .size = size};
    const char *unreadable = text_open(path, MIB + 64 * size * size, &reader.text);
    if (unreadable)
        snprintf(problem, MATRIX_PROBLEM_MAX, "cannot read a matrix of %zu ranks from %.200s: %s",
                 size, path, unreadable);
    reader.counts = allocate(size * size, sizeof *reader.counts);
    reader.fields = allocate(size + 2, sizeof *reader.fields);
    bool is_good = !unreadable;
    for (char *line = NULL; is_good && (line = text_next_line(&reader.text));) {
        split(&reader, line);
        if (reader.field_count)
            is_good = is_heading(&reader) ? read_heading(&reader) : read_row(&reader);
    }
    if (is_good && reader.rows < size)
        is_good = refuse(&reader, "the counts end after %zu rows, but the job has %zu ranks",
                         reader.rows, size);
    text_close(&reader.text);
    free(reader.fields);
    if (is_good) return reader.counts;
    free(reader.counts);
    return NULL;
}
