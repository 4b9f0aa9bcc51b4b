#include "util/error.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[ERROR_TEXT_MAX];

void sinew_private_describe(const char *format, ...)
{
    char text[ERROR_TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    /* Any call can run out of descriptors, and the remedy is always the same. */
    bool lacks_remedy = strstr(text, "Too many open files") && !strstr(text, "ulimit -n");
    if (lacks_remedy)
        snprintf(last_error, sizeof last_error, "%.490s (raise ulimit -n)", text);
    else
        memcpy(last_error, text, strlen(text) + 1);
}

void sinew_private_warn(const char *format, ...)
{
    char text[ERROR_TEXT_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "sinew: warning: %s\n", text);
}

const char *sinew_last_error(void)
{
    return last_error;
}

struct error_text error_save(void)
{
    struct error_text saved = {0};
    memcpy(saved.text, last_error, strlen(last_error));
    return saved;
}

void error_restore(const struct error_text *saved)
{
    memcpy(last_error, saved->text, sizeof last_error);
}

const char *sinew_strerror(int code)
{
    static const char *const texts[] = {
        [-SINEW_OK] = "success",
        [-SINEW_ERR_ARGUMENT] = "bad argument",
        [-SINEW_ERR_SETTING] = "bad setting",
        [-SINEW_ERR_MEMORY] = "out of memory",
        [-SINEW_ERR_SYSTEM] = "system call failed",
        [-SINEW_ERR_LAUNCHER] = "cannot join the job",
        [-SINEW_ERR_TRANSPORT] = "transport failed",
        [-SINEW_ERR_PEER] = "peer failed or left",
        [-SINEW_ERR_TIMEOUT] = "timed out",
        [-SINEW_ERR_TRUNCATED] = "message truncated",
        [-SINEW_ERR_MISMATCH] = "ranks disagree",
        [-SINEW_ERR_UNSUPPORTED] = "not supported",
        [-SINEW_ERR_ACCESS] = "access refused",
        [-SINEW_ERR_CANCELLED] = "cancelled",
        [-SINEW_ERR_ABORTED] = "communicator aborted",
    };
    return code <= 0 && code > -(int)COUNT_OF(texts) ? texts[-code] : "unknown error code";
}
