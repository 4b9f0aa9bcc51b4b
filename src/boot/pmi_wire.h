/* PMI-1 on the wire, for both ends: lines such as "cmd=get kvsname=job key=k\n". */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    PMI_LINE_MAX = 16384, /* with the newline */
    PMI_FIELDS_MAX = 8,
};

/* Points into the line that it was parsed from. The first field is "cmd". */
struct pmi_message {
    size_t count;
    struct {
        const char *name;
        const char *value;
    } fields[PMI_FIELDS_MAX];
};

/* Splits `line` in place. Accepts only printable NAME=VALUE fields with distinct names, separated
 * by spaces and ended by the line's one newline. */
bool pmi_parse(char *line, size_t length, struct pmi_message *message);

bool pmi_is(const struct pmi_message *message, const char *command);

/* NULL if absent. */
const char *pmi_field(const struct pmi_message *message, const char *name);

/* Accepts only digits, up to INT_MAX. `text` may be NULL. */
bool pmi_number(const char *text, int *number);

/* Values are text, so bytes travel in hexadecimal. `text` takes 2 * bytes + 1 characters. */
void pmi_encode(const void *data, size_t bytes, char *text);

/* Fails unless `text` holds exactly `bytes`. */
bool pmi_decode(const char *text, void *data, size_t bytes);

/* One end of a connection. Starts as zeroes, but for `fd`. */
struct pmi_channel {
    int fd;
    size_t start; /* of what is received and not yet parsed */
    size_t end;
    char buffer[PMI_LINE_MAX];
};

enum pmi_outcome { PMI_RECEIVED, PMI_NOT_YET, PMI_CLOSED, PMI_MALFORMED };

/* Never blocks. The message lasts until the next call. */
enum pmi_outcome pmi_receive(struct pmi_channel *channel, struct pmi_message *message);
