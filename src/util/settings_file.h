/* The settings file, whose format docs/tuning.md fixes. */
#pragma once

#include <sinew.h>

enum { SETTINGS_FILE_VERSION = 1 };

/* Gives each of its settings to `config`. A failure names the line. */
int settings_file_read(const char *path, sinew_config *config);
