/* Tests of the libfabric provider and of the strict stand-ins. The script fabrics runs them. */
#include "ofi/suites.h"
#include "transport/rig.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

static void ignore(const sinew_transport_info *info, void *user)
{
    (void)info, (void)user;
}

int main(void)
{
    /* A library that Debian's libfabric brings along has taken this over. */
    signal(SIGABRT, SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});

    /* libfabric is slow to start, so it does that once for all the tests, on Sinew's terms. */
    setenv("SINEW_TRANSPORTS", "tcp", true);
    sinew_list_transports(NULL, ignore, NULL);
    unsetenv("SINEW_TRANSPORTS");

    Suite *suite = suite_create("ofi");
    TCase *rules = tcase_create("rules");
    tcase_set_timeout(rules, 60);
    add_rule_tests(rules);
    suite_add_tcase(suite, rules);

    TCase *provider = tcase_create("provider");
    tcase_set_timeout(provider, 60);
    tcase_add_checked_fixture(provider, NULL, nodes_close);
    add_provider_tests(provider);
    suite_add_tcase(suite, provider);
    return testing_run(srunner_create(suite));
}
