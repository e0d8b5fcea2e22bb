#include "worker/backends/pkcs11/missing_objects.h"

#include <openssl/evp.h>

#include "common/base/clock.h"

// A miss is remembered, so that calls for a key that is gone do not restart the module again and again, and so that one
// restart serves all the versions of a trim. A miss that loses its slot to another only costs a further restart.
enum { SLOTS = 4096 };
// After this long the object may have been put there with the vendor's tools.
#define REMEMBER_US (300 * KM_US_PER_SECOND)

typedef struct {
    uint64_t digest[4];
    uint64_t restarts_needed; // The module's view is new enough once it has restarted this often.
    int64_t expires_us;
} miss;

// A process has one token for its keys.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static miss misses[SLOTS];

// Returns the restarts that the object's entry needs. An entry that is there already stays, unless `replace` is set.
static uint64_t record(km_span name, uint64_t restarts_needed, bool replace) {
    int64_t now_us = km_now_us();
    miss fresh = {.restarts_needed = restarts_needed, .expires_us = now_us + REMEMBER_US};
    if (!EVP_Q_digest(NULL, "SHA2-256", NULL, name.data, name.len, (uint8_t *)fresh.digest, NULL))
        return restarts_needed;

    pthread_mutex_lock(&lock);
    miss *slot = &misses[fresh.digest[0] % SLOTS];
    if (replace || slot->expires_us <= now_us || memcmp(slot->digest, fresh.digest, sizeof fresh.digest) != 0)
        *slot = fresh;
    restarts_needed = slot->restarts_needed;
    pthread_mutex_unlock(&lock);
    return restarts_needed;
}

bool km_p11_confirm_absent(km_p11_session *session, km_span name) {
    session->view_is_stale = session->module_restarts < record(name, session->module_restarts + 1, false);
    return !session->view_is_stale;
}

void km_p11_note_destroyed(const km_p11_session *session, km_span name) {
    record(name, session->module_restarts, true);
}
