#include <sinew.h>

const char *sinew_version(void)
{
    return PACKAGE_VERSION;
}
