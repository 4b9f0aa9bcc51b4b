#include "util/text.h"

#include "util/compiler.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char *read_all(FILE *file, size_t limit, char **all)
{
    size_t length = 0;
    for (size_t room = 4 * KIB; !feof(file); room = min_size(2 * room, limit + 1)) {
        char *larger = realloc(*all, room + 1);
        if (!larger) return "out of memory";
        *all = larger;
        length += fread(larger + length, 1, room - length, file);
        larger[length] = '\0';
        if (ferror(file)) return strerror(errno);
        if (strlen(larger) != length) return "it is not plain text; save it as UTF-8";
        if (length > limit) return "it is too large";
    }
    return NULL;
}

const char *text_open(const char *path, size_t limit, struct text *text)
{
    *text = (struct text){0};
    FILE *file = fopen(path, "re");
    if (!file) return strerror(errno);
    const char *problem = read_all(file, limit, &text->all);
    fclose(file);
    if (!problem) text->rest = text->all;
    return problem;
}

void text_close(struct text *text)
{
    free(text->all);
}

static void cut_comment(char *line)
{
    bool is_quoted = false;
    for (char *c = line; *c; c++) {
        is_quoted ^= *c == '"';
        /* Unlike an apostrophe, a single quote that opens a value follows no letter. */
        bool opens = *c == '\'' && !is_quoted && (c == line || strchr(" \t=:,;", c[-1]));
        if (opens && strchr(c + 1, '\'')) c = strchr(c + 1, '\'');
        if (*c != '#' || is_quoted || (c > line && !strchr(" \t", c[-1]))) continue;
        *c = '\0';
        return;
    }
}

char *text_next_line(struct text *text)
{
    while (text->rest && *text->rest) {
        char *line = text->rest;
        char *end = line + strcspn(line, "\r\n");
        text->rest = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        text->line++;
        *end = '\0';
        /* Not only on the first line, because files get joined. */
        if (strncmp(line, BYTE_ORDER_MARK, 3) == 0) line += 3;
        cut_comment(line);
        /* A spreadsheet saves an empty row as its separators. */
        if (line[strspn(line, " \t,;\"")]) return text_trim(line, " ");
    }
    return NULL;
}

char *text_trim(char *text, const char *characters)
{
    text += strspn(text, characters);
    size_t length = strlen(text);
    while (length > 0 && strchr(characters, text[length - 1])) length--;
    text[length] = '\0';
    return text;
}

char *text_unquote(char *text)
{
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", *text) || text[length - 1] != *text) return text;
    text[length - 1] = '\0';
    return text + 1;
}

bool text_to_size(const char *text, size_t *bytes)
{
    static const char *const units[][3] = {
        {"", "B", ""}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}};
    char *unit = NULL;
    unsigned long long number = strtoull(text, &unit, 10);
    unit += strspn(unit, " ");
    for (size_t power = 0; isdigit((unsigned char)*text) && power < COUNT_OF(units); power++)
        for (size_t i = 0; i < COUNT_OF(units[0]); i++)
            if (strcasecmp(unit, units[power][i]) == 0 && number <= (SIZE_MAX / 2) >> 10 * power) {
                *bytes = number << 10 * power;
                return true;
            }
    return false;
}
