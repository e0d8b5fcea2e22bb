#include "worker/drivers/pkcs11/probe_key.h"

#include <unistd.h>

#include "common/base/limits.h"
#include "common/base/log.h"
#include "common/crypto/aead.h"
#include "common/system/process.h"

#define LABEL "keymill-probe"
enum { MAX_TRIES = 10, PAUSE_US = 50000 };

bool km_p11_probe_again(const km_p11_session *session, km_status status, unsigned *tries) {
    if (status.code == KM_OK || !km_p11_may_be_busy(session) || ++*tries == MAX_TRIES)
        return false;
    usleep(PAUSE_US);
    return true;
}

static KM_RESULT generate(km_p11_probe_key *key, bool stored) {
    uint8_t id[KM_ID_BYTES];
    km_random(id, sizeof id);
    const km_p11_aes_key wanted = {
        .key_bytes = KM_AEAD_KEY_BYTES, .id = KM_SPAN(id), .label = km_span_of(LABEL), .stored = stored};
    km_status status;
    unsigned tries = 0;
    do
        status = km_p11_aes_generate(key->session, &wanted, &key->handle);
    while (km_p11_probe_again(key->session, status, &tries));
    key->is_ours = status.code == KM_OK;
    return status;
}

km_status km_p11_probe_key_open(km_p11_probe_key *key) {
    km_p11_session *session = key->session;
    km_status made = generate(key, false);
    if (made.code != KM_OK && !session->lost && !km_p11_may_be_busy(session))
        made = generate(key, true);
    if (made.code == KM_OK || session->lost)
        return made;

    // A token that is full gives the same code as one that is short of memory for a moment.
    if (km_p11_may_be_busy(session) && session->last_result != CKR_DEVICE_MEMORY)
        return made;

    CK_ATTRIBUTE usable[] = {KM_P11_NUMBER(CKA_CLASS, CKO_SECRET_KEY), KM_P11_NUMBER(CKA_KEY_TYPE, CKK_AES),
                             KM_P11_FLAG(CKA_ENCRYPT, CK_TRUE), KM_P11_FLAG(CKA_DECRYPT, CK_TRUE)};
    size_t count = 1;
    KM_TRY(km_p11_find(session, usable, KM_COUNT(usable), &key->handle, &count));
    return count > 0 ? KM_SUCCESS : km_fail(KM_UNSUPPORTED, "no AES key can be made: %s", made.message);
}

void km_p11_probe_key_free(km_p11_probe_key *key) {
    if (!key->is_ours)
        return;
    km_status status;
    unsigned tries = 0;
    do
        status = KM_P11(key->session, C_DestroyObject, key->handle);
    while (km_p11_probe_again(key->session, status, &tries));
    if (status.code != KM_OK)
        km_log(KM_LOG_WARNING, "a test key may be left in the token", "label", LABEL, "cause", status.message);
    key->is_ours = false;
}
