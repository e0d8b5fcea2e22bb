#include "worker/drivers/pkcs11/probe_key.h"

#include <unistd.h>

#include "common/base/log.h"
#include "common/crypto/aead.h"
#include "common/system/process.h"

#define LABEL "keymill-probe"
enum { MAX_TRIES = 10, PAUSE_US = 50000 };

bool km_p11_probe_again(const km_p11_session *session, km_status status, unsigned *tries) {
    if (status.code == KM_OK || !km_p11_may_recover(session) || ++*tries == MAX_TRIES)
        return false;
    usleep(PAUSE_US);
    return true;
}

static KM_RESULT generate(km_p11_probe_key *key, bool stored) {
    km_random(key->id, sizeof key->id);
    const km_p11_aes_key wanted = {
        .key_bytes = KM_AEAD_KEY_BYTES, .id = KM_SPAN(key->id), .label = km_span_of(LABEL), .stored = stored};
    km_status status = km_p11_aes_generate(key->session, &wanted, &key->handle);
    key->is_made = status.code == KM_OK;
    return status;
}

km_status km_p11_probe_key_make_quickly(km_p11_probe_key *key) {
    return generate(key, false);
}

km_status km_p11_probe_key_make(km_p11_probe_key *key) {
    km_status status;
    unsigned tries = 0;
    do
        status = generate(key, false);
    while (km_p11_probe_again(key->session, status, &tries));
    // This is tried only once, since a token may keep a key for which it reports a failure.
    return status.code == KM_OK ? status : generate(key, true);
}

// A destruction that reported a failure may have worked, and a token may give the free handle to another key.
static KM_RESULT destroy_if_still_ours(const km_p11_probe_key *key) {
    KM_AUTO(km_buffer) id = {0};
    KM_TRY(km_p11_read(key->session, key->handle, CKA_ID, &id));
    if (!km_span_equal(km_buffer_span(&id), KM_SPAN(key->id)))
        return km_fail(KM_NOT_FOUND, "its handle names a key with another id");
    return KM_P11(key->session, C_DestroyObject, key->handle);
}

void km_p11_probe_key_free(km_p11_probe_key *key) {
    if (!key->is_made)
        return;
    km_status status;
    unsigned tries = 0;
    do
        status = destroy_if_still_ours(key);
    while (km_p11_probe_again(key->session, status, &tries));
    if (status.code != KM_OK)
        km_log(KM_LOG_WARNING, "a test key may be left in the token", "label", LABEL, "cause", status.message);
    key->is_made = false;
}
