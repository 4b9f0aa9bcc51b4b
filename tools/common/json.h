/* Text for JSON, which Jansson would refuse unless it is valid UTF-8. */
#pragma once

#include "common/cli.h"

#include <jansson.h>
#include <string.h>

/* The bytes of text in any other encoding are shown as \xNN. */
static inline json_t *json_text(const char *text)
{
    json_t *string = json_string(text);
    if (string) return string;
    char *escaped = allocate(strlen(text) + 1, sizeof "\\xNN");
    for (char *to = escaped; *text; text++)
        to += sprintf(to, *text & 0x80 ? "\\x%02x" : "%c", (unsigned char)*text);
    string = json_string(escaped);
    free(escaped);
    return string;
}
