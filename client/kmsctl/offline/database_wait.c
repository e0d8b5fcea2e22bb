#include "client/kmsctl/offline/database_wait.h"

#include "client/kmsctl/cli/output.h"
#include "common/base/clock.h"
#include "store/database_url.h"

#define PAUSE_US (500 * KM_US_PER_MS)

// Only a real attempt gives the cause.
static void say_why(const km_database_url *url) {
    PGconn *connection = NULL;
    km_status status = km_database_url_connect(url, &connection);
    PQfinish(connection);
    if (status.code != KM_OK)
        km_cli_say("Waiting, because %s", status.message);
}

km_status km_database_wait(const char *database_url, int64_t wait_ms) {
    KM_AUTO(km_database_url) url = {0};
    KM_TRY(km_database_url_parse(km_span_of(database_url), &url));
    int64_t deadline_us = km_now_us() + wait_ms * KM_US_PER_MS;

    for (bool is_first = true; km_now_us() < deadline_us && km_database_url_is_down(&url); is_first = false) {
        if (is_first)
            say_why(&url);
        const struct timespec pause = km_timespec(PAUSE_US);
        nanosleep(&pause, NULL);
    }
    return KM_SUCCESS;
}
