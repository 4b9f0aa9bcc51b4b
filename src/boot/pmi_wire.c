#include "boot/pmi_wire.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>

bool pmi_parse(char *line, size_t length, struct pmi_message *message)
{
    message->count = 0;
    if (length == 0 || line[length - 1] != '\n') return false;
    for (size_t i = 0; i < length - 1; i++)
        if (line[i] < ' ' || line[i] > '~') return false;
    line[length - 1] = '\0';

    char *rest = NULL;
    for (char *name = strtok_r(line, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        char *equals = strchr(name, '=');
        if (!equals || equals == name || message->count == PMI_FIELDS_MAX) return false;
        *equals = '\0';
        if (pmi_field(message, name)) return false;
        message->fields[message->count].name = name;
        message->fields[message->count++].value = equals + 1;
    }
    return message->count > 0 && strcmp(message->fields[0].name, "cmd") == 0;
}

bool pmi_is(const struct pmi_message *message, const char *command)
{
    return strcmp(message->fields[0].value, command) == 0;
}

const char *pmi_field(const struct pmi_message *message, const char *name)
{
    for (size_t i = 0; i < message->count; i++)
        if (strcmp(message->fields[i].name, name) == 0) return message->fields[i].value;
    return NULL;
}

bool pmi_number(const char *text, int *number)
{
    if (!text || !*text) return false;
    long long value = 0;
    for (; *text; text++) {
        value = value * 10 + (*text - '0');
        if (*text < '0' || *text > '9' || value > INT_MAX) return false;
    }
    *number = (int)value;
    return true;
}

void pmi_encode(const void *data, size_t bytes, char *text)
{
    static const char digits[] = "0123456789abcdef";
    const unsigned char *in = data;
    for (size_t i = 0; i < bytes; i++) {
        *text++ = digits[in[i] >> 4];
        *text++ = digits[in[i] & 15];
    }
    *text = '\0';
}

static int digit_value(char digit)
{
    if (digit >= '0' && digit <= '9') return digit - '0';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

bool pmi_decode(const char *text, void *data, size_t bytes)
{
    if (!text || strlen(text) != 2 * bytes) return false;
    unsigned char *out = data;
    for (size_t i = 0; i < bytes; i++) {
        int high = digit_value(text[2 * i]);
        int low = digit_value(text[2 * i + 1]);
        if (high < 0 || low < 0) return false;
        out[i] = (unsigned char)(high << 4 | low);
    }
    return true;
}

enum pmi_outcome pmi_receive(struct pmi_channel *channel, struct pmi_message *message)
{
    for (;;) {
        char *line = channel->buffer + channel->start;
        size_t held = channel->end - channel->start;
        const char *newline = memchr(line, '\n', held);
        if (newline) {
            size_t length = (size_t)(newline + 1 - line);
            channel->start += length;
            return pmi_parse(line, length, message) ? PMI_RECEIVED : PMI_MALFORMED;
        }
        if (held == PMI_LINE_MAX) return PMI_MALFORMED;
        memmove(channel->buffer, line, held);
        channel->start = 0;
        channel->end = held;
        ssize_t got = recv(channel->fd, channel->buffer + held, PMI_LINE_MAX - held, MSG_DONTWAIT);
        if (got < 0 && errno == EAGAIN) return PMI_NOT_YET;
        if (got <= 0) return PMI_CLOSED;
        channel->end += (size_t)got;
    }
}
