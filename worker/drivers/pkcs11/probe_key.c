#include "worker/drivers/pkcs11/probe_key.h"

#include <unistd.h>

#include "common/base/limits.h"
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
    uint8_t id[KM_ID_BYTES];
    km_random(id, sizeof id);
    const km_p11_aes_key wanted = {
        .key_bytes = KM_AEAD_KEY_BYTES, .id = KM_SPAN(id), .label = km_span_of(LABEL), .stored = stored};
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

void km_p11_probe_key_free(km_p11_probe_key *key) {
    if (!key->is_made)
        return;
    km_status status;
    unsigned tries = 0;
    do
        status = KM_P11(key->session, C_DestroyObject, key->handle);
    while (km_p11_probe_again(key->session, status, &tries));
    if (status.code != KM_OK)
        km_log(KM_LOG_WARNING, "a test key may be left in the token", "label", LABEL, "cause", status.message);
    key->is_made = false;
}
