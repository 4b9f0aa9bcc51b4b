#include "embed/client.h"

#include "support/ranks.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void report(const char *file, int line, const char *text)
{
    fprintf(stderr, "%s:%d: in a client: %s\n", file, line, text);
    _exit(EXIT_FAILURE);
}

static void call(sinew_comm *service, const char *out, size_t bytes)
{
    void *in = NULL;
    sinew_status status;
    EXPECT_OK(sinew_send(service, 0, TAG_CALL, out, bytes, NULL));
    EXPECT_OK(sinew_recv_alloc(service, 0, TAG_ANSWER, &in, &status, NULL));
    EXPECT_EQUAL(status.bytes, bytes);
    EXPECT_PATTERN(in, bytes, getpid());
    free(in);
}

int run_client(const char *manner, const char *address)
{
    testing_report = report;
    alarm(testing_patience(90 * SECOND) / SECOND);
    sinew_comm *service = NULL;
    EXPECT_OK(sinew_connect(NULL, address, SINEW_FOREVER, &service));
    EXPECT(sinew_rank(service) == 1 && sinew_size(service) == 2);
    char *out = pattern_new(CALL_BYTES_MAX, getpid());
    sinew_request *abandoned = NULL;
    if (strcmp(manner, "calls") == 0) {
        for (size_t bytes = 1; bytes <= CALL_BYTES_MAX; bytes *= 16) call(service, out, bytes);
    } else {
        call(service, out, 1);
        EXPECT_OK(sinew_send(service, 0, TAG_CALL, out, CALL_BYTES_MAX, &abandoned));
        if (strcmp(manner, "forks") == 0 && fork() == 0) _exit((int)read(STDIN_FILENO, out, 1));
        if (strcmp(manner, "leaves") != 0) raise(strcmp(manner, "stops") == 0 ? SIGSTOP : SIGKILL);
    }
    EXPECT_OK(sinew_finalize(service));
    free(out);
    return EXIT_SUCCESS;
}
