#include "boot/meeting.h"

#include "boot/pmi_wire.h"
#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>

/* torch listens on MASTER_PORT, and other jobs' torch on the ports next to it. This range is below
 * those, Kubernetes' node ports and Linux's ephemeral ones, and maps no port to itself. */
enum { TORCH_FIRST_PORT = 20000, TORCH_PORTS = 9000 };

bool meeting_is_demanded(const struct settings *settings)
{
    return *settings->rank || settings->size || *settings->join_address ||
           secure_getenv("TORCHELASTIC_RUN_ID");
}

bool meeting_is_offered(void)
{
    return secure_getenv("RANK") && secure_getenv("WORLD_SIZE") && secure_getenv("MASTER_ADDR");
}

static int find_number(const char *text, const char *name, const char *torch_name, int *number)
{
    const char *given = *text ? text : secure_getenv(torch_name);
    if (!given) return fail(SINEW_ERR_SETTING, "joining by address needs %s", name);
    if (pmi_number(given, number)) return SINEW_OK;
    return fail(SINEW_ERR_SETTING, "%s cannot be \"%.100s\": it takes a whole number",
                *text ? name : torch_name, given);
}

static int find_endpoint(const char *text, struct meeting *meeting)
{
    struct endpoint *endpoint = &meeting->endpoint;
    char derived[SETTING_TEXT_MAX];
    const char *host = secure_getenv("MASTER_ADDR");
    int port = 0;
    if (!*text && host && pmi_number(secure_getenv("MASTER_PORT"), &port)) {
        snprintf(derived, sizeof derived, "%s:%d", host, TORCH_FIRST_PORT + port % TORCH_PORTS);
        text = derived;
        meeting->torch_port = (uint16_t)port;
    }
    if (endpoint_parse(text, endpoint) && strcmp(endpoint->port, "0") != 0) return SINEW_OK;
    return fail(SINEW_ERR_SETTING,
                "SINEW_JOIN_ADDRESS cannot be \"%.100s\": it takes rank 0's HOST:PORT", text);
}

int meeting_describe(const struct settings *settings, struct meeting *meeting)
{
    *meeting = (struct meeting){
        .size = settings->size, .secret = settings->secret, .seconds = settings->join_timeout};
    int result = SINEW_OK;
    if (!meeting->size) result = find_number("", "SINEW_SIZE", "WORLD_SIZE", &meeting->size);
    if (result != SINEW_OK || (meeting->size == 1 && !*settings->rank)) return result;
    result = find_number(settings->rank, "SINEW_RANK", "RANK", &meeting->rank);
    if (result == SINEW_OK && meeting->rank >= meeting->size)
        return fail(SINEW_ERR_SETTING, "there is no rank %d in a job of %d", meeting->rank,
                    meeting->size);
    if (result != SINEW_OK || meeting->size == 1) return result;
    result = find_endpoint(settings->join_address, meeting);
    if (result != SINEW_OK || strlen(meeting->secret) >= SECRET_MIN) return result;
    return fail(SINEW_ERR_SETTING,
                "joining by address needs SINEW_SECRET: at least %d random characters, the same on "
                "all ranks",
                SECRET_MIN);
}
