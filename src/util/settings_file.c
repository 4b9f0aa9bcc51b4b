#include "util/settings_file.h"

#include "util/error.h"
#include "util/settings.h"
#include "util/text.h"

#include <strings.h>

#define BLANKS " \t"
#define SEPARATORS "=:,;"

static char *after(char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

static int check_version(const char *value)
{
    size_t version = 0;
    if (text_to_size(value, &version) && version >= 1 && version <= SETTINGS_FILE_VERSION)
        return SINEW_OK;
    return fail(SINEW_ERR_SETTING,
                "the file is of version \"%.20s\", and this Sinew reads up to version %d", value,
                SETTINGS_FILE_VERSION);
}

static int read_line(char *line, sinew_config *config)
{
    char *name = after(text_trim(line, BLANKS), "export ");
    char *end = name + strcspn(name, BLANKS SEPARATORS);
    char *value = end + strspn(end, BLANKS);
    bool has_separator = *value && strchr(SEPARATORS, *value);
    value = text_trim(value + has_separator, BLANKS ",;");
    *end = '\0';
    name = after(text_unquote(name), "SINEW_");
    if (!has_separator && !*value)
        return fail(SINEW_ERR_SETTING, "expected NAME = VALUE, but found only \"%.100s\"", name);
    value = text_unquote(value);

    if (strcasecmp(name, "version") == 0) return check_version(value);
    if (strcasecmp(value, "value") == 0 &&
        (strcasecmp(name, "name") == 0 || strcasecmp(name, "setting") == 0))
        return SINEW_OK; /* a table's heading */
    if (strcasecmp(name, "settings_file") == 0)
        return fail(SINEW_ERR_SETTING, "one settings file cannot name another");
    if (strchr(value, '"') || *value == '\'')
        return fail(SINEW_ERR_SETTING, "the value of %.100s has a stray quote", name);
    const char *earlier = settings_given(config, name);
    if (earlier && strcmp(earlier, value) != 0)
        return fail(SINEW_ERR_SETTING, "an earlier line gives %s another value; keep one", name);
    return sinew_config_set(config, name, value);
}

int settings_file_read(const char *path, sinew_config *config)
{
    struct text text;
    const char *problem = text_open(path, MIB, &text);
    int result = SINEW_OK;
    if (problem)
        result = fail(SINEW_ERR_SETTING, "cannot read the settings file %.300s: %s", path, problem);
    for (char *line = NULL; result == SINEW_OK && (line = text_next_line(&text));) {
        result = read_line(line, config);
        if (result != SINEW_OK)
            sinew_private_describe("%.200s, line %u: %s", path, text.line, sinew_last_error());
    }
    text_close(&text);
    return result;
}
