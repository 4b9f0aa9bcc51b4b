/* Holds transports to the contract in transport/transport.h.
 *
 *   SINEW_TRANSPORTS   those to test; by default shm, and tcp if this build has it
 *   INSTANCE_DEVICES   devices that the instances take in turn, in place of SINEW_DEVICES
 *   CK_RUN_CASE        packets, links or memory; CK_VERBOSITY=verbose names each test */
#include "transport/rig.h"

#include <stdio.h>
#include <stdlib.h>

static void add_case(Suite *suite, const char *name, struct transport *sample,
                     void (*add_tests)(TCase *tests, struct transport *sample))
{
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, 60);
    tcase_add_checked_fixture(tests, NULL, nodes_close);
    add_tests(tests, sample);
    suite_add_tcase(suite, tests);
}

/* Opening a sample here also loads the module once, for all the tests. */
static int test_transport(bool demanded)
{
    int result = node_try_open(0, 1, JOB_SECRET);
    if (result != SINEW_OK) {
        printf("%s is not tested: %s\n", transport_name, sinew_last_error());
        return demanded || result != SINEW_ERR_UNSUPPORTED ? EXIT_FAILURE : EXIT_SUCCESS;
    }
    struct transport *sample = nodes->transport;
    Suite *suite = suite_create(transport_name);
    add_case(suite, "packets", sample, add_packet_tests);
    add_case(suite, "links", sample, add_link_tests);
    add_case(suite, "memory", sample, add_memory_tests);
    nodes_close();
    return testing_run(srunner_create(suite));
}

int main(void)
{
    const char *named = getenv("SINEW_TRANSPORTS"), *item = NULL;
    const char *list = named && *named ? named : "shm,tcp";
    bool demanded = list == named;
    int status = EXIT_SUCCESS;
    static char name[TRANSPORT_NAME_MAX];
    transport_name = name;
    for (size_t length = 0; settings_next_item(&list, &item, &length);) {
        snprintf(name, sizeof name, "%.*s", (int)length, item);
        status |= test_transport(demanded || strcmp(name, "shm") == 0);
    }
    return status;
}
