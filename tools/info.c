/* sinew-info: what Sinew finds on this machine, and how it is set. */
#include "common/cli.h"

#include <ctype.h>
#include <sinew.h>
#include <string.h>

enum { HELP_COLUMNS = 76 };

static const char usage[] =
    "Usage: sinew-info [--config]\n"
    "Lists Sinew's transports and their devices on this machine, and why any is unusable.\n"
    "\n"
    "  --config   list the settings instead, with their present values\n"
    "  --help     print this\n"
    "  --version  print the library's version\n";

static void print_transport(const sinew_transport_info *info, void *heading_printed)
{
    static const char format[] = "%-10s %-14s %s%s\n";
    if (!*(bool *)heading_printed) printf(format, "TRANSPORT", "DEVICE", "STATE", "");
    *(bool *)heading_printed = true;
    printf(format, info->name, info->device ? info->device : "-",
           info->problem ? "unusable: " : "usable", info->problem ? info->problem : "");
}

static void print_wrapped(const char *text)
{
    while (*text) {
        size_t length = strlen(text);
        if (length > HELP_COLUMNS) {
            length = HELP_COLUMNS;
            while (length > 0 && text[length] != ' ') length--;
            if (length == 0) length = strcspn(text, " ");
        }
        printf("    %.*s\n", (int)length, text);
        text += length + strspn(text + length, " ");
    }
}

static void print_setting(const sinew_setting_info *info, void *unused)
{
    (void)unused;
    fputs("SINEW_", stdout);
    for (const char *c = info->name; *c; c++) putchar(toupper((unsigned char)*c));
    printf("=%s", info->value);
    if (strcmp(info->value, info->default_value) != 0)
        printf("  (default: %s)", *info->default_value ? info->default_value : "empty");
    putchar('\n');
    print_wrapped(info->help);
}

int main(int argc, char **argv)
{
    if (argc > 2) errx(EXIT_USAGE, "unexpected argument %s; see --help", argv[2]);
    int result = SINEW_OK;
    if (argc < 2)
        result = sinew_list_transports(NULL, print_transport, &(bool){false});
    else if (strcmp(argv[1], "--config") == 0)
        result = sinew_list_settings(NULL, print_setting, NULL);
    else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        fputs(usage, stdout);
    else if (strcmp(argv[1], "--version") == 0)
        printf("sinew-info (Sinew) %s\n", sinew_version());
    else
        errx(EXIT_USAGE, "unknown option %s; see --help", argv[1]);

    finish_output(EXIT_FAILURE);
    if (result != SINEW_OK) errx(EXIT_FAILURE, "%s", sinew_last_error());
    return EXIT_SUCCESS;
}
