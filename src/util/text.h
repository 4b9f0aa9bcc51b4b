/* Text that people write: files as their editors save them, and sizes. The tools use it too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct text {
    char *all;
    char *rest;
    unsigned line; /* the number of the latest */
};

/* Returns NULL, or why the file cannot be read. Either way it ends with text_close(). */
const char *text_open(const char *path, size_t limit, struct text *text);
void text_close(struct text *text);

/* The next line that says something, trimmed and without its comment, or NULL. A comment begins at
 * a # that is outside quotes and does not continue a word. The caller may change the line. */
char *text_next_line(struct text *text);

/* Drops any of `characters` from both ends, in place. */
char *text_trim(char *text, const char *characters);

/* Drops a pair of quotes from around it, in place. */
char *text_unquote(char *text);

/* Reads digits, and then perhaps K, M or G. */
bool text_to_size(const char *text, size_t *bytes);
