/* Settings: a settings file, its lines as NAME=VALUE, and all that parses a value further. */
#include "boot/stream.h"
#include "fuzz/targets.h"
#include "job/job.h"
#include "util/settings_file.h"

#include <sys/mman.h>
#include <unistd.h>

const char *const settings_words[] = {"\ntransports=",
                                      "\nalltoallv=",
                                      "\nreceive_budget=",
                                      "\nrails=",
                                      "\nprogress_thread=",
                                      "\nsecret=",
                                      "^",
                                      "shm,",
                                      "ofi:",
                                      "tcp",
                                      "parlogna",
                                      "auto",
                                      ":radix=",
                                      ":window=",
                                      "4",
                                      "9223372036854775807",
                                      "G",
                                      "yes",
                                      "[::1]:",
                                      "\xef\xbb\xbf",
                                      "\xff\xfe",
                                      "\r",
                                      "\"",
                                      "#",
                                      " ",
                                      NULL};

static void set(sinew_config *config, const char *name, const char *value)
{
    int result = sinew_config_set(config, name, value);
    PROMISE(result == SINEW_OK || result == SINEW_ERR_SETTING);
    if (result != SINEW_OK) PROMISE(strstr(sinew_last_error(), "setting"));

    struct endpoint endpoint;
    if (endpoint_parse(value, &endpoint))
        PROMISE(*endpoint.host && strstr(value, endpoint.host) &&
                strtol(endpoint.port, NULL, 10) == strtol(strrchr(value, ':') + 1, NULL, 10));
}

static void read_as_file(const uint8_t *data, size_t bytes)
{
    sinew_config *config = NULL;
    char path[32];
    int file = memfd_create("settings", MFD_CLOEXEC);
    PROMISE(write(file, data, bytes) == (ssize_t)bytes && sinew_config_create(&config) == SINEW_OK);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int result = settings_file_read(path, config);
    PROMISE(result == SINEW_OK ||
            (result == SINEW_ERR_SETTING && strstr(sinew_last_error(), path)));
    sinew_config_free(config);
    close(file);
}

void fuzz_settings(const uint8_t *data, size_t bytes)
{
    read_as_file(data, bytes);
    sinew_config *config = NULL;
    char *text = strndup((const char *)data, bytes);
    PROMISE(text && sinew_config_create(&config) == SINEW_OK);
    for (char *rest = text, *value = NULL; (value = strsep(&rest, "\n"));) {
        const char *name = strsep(&value, "=");
        set(config, name, value ? value : "");
    }

    set(config, "settings_file", ""); /* the input must not choose a file to read */

    /* What a config has accepted, it can load. */
    static struct settings settings;
    PROMISE(settings_load(config, &settings) == SINEW_OK);
    int result = job_check_settings(&settings);
    PROMISE(result == SINEW_OK ||
            (result == SINEW_ERR_SETTING && strstr(sinew_last_error(), "SINEW_")));
    sinew_config_free(config);
    free(text);
}
