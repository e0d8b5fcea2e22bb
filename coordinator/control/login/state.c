#include "coordinator/control/login/state.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <pthread.h>

#include "common/base/buffer.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/system/file_stamp.h"
#include "coordinator/loop/rate.h"

enum { LOGINS_PER_SECOND = 100, RATE_BUCKETS = 1024 };

struct km_login_state {
    pthread_mutex_t keys_lock; // Guards the keys and the stamp of their file.
    km_issuer_keys issuer_keys;
    km_file_stamp keys_stamp;

    pthread_mutex_t rates_lock;
    km_rate rates[RATE_BUCKETS]; // By a MAC of the namespace and the principal.
    uint8_t rates_key[32];       // Random, so that nobody can work out a name that shares another's bucket.
};

km_login_state *km_login_state_new(void) {
    km_login_state *state = KM_NEW(km_login_state);
    pthread_mutex_init(&state->keys_lock, NULL);
    pthread_mutex_init(&state->rates_lock, NULL);
    if (RAND_priv_bytes(state->rates_key, sizeof state->rates_key) != 1)
        km_panic("OpenSSL has no random bytes");
    return state;
}

km_status km_login_state_file_keys(km_login_state *state, const char *path, km_issuer_keys *out) {
    km_status status = KM_SUCCESS;
    pthread_mutex_lock(&state->keys_lock);
    // The old keys do not outlive their file: taking a key out of it is how one is revoked.
    if (km_file_changed(path, &state->keys_stamp) || state->issuer_keys.count == 0) {
        km_issuer_keys_free(&state->issuer_keys);
        status = km_issuer_keys_read(path, &state->issuer_keys);
    }
    *out = km_issuer_keys_share(&state->issuer_keys);
    pthread_mutex_unlock(&state->keys_lock);
    return status;
}

km_status km_login_state_limit_rate(km_login_state *state, const char *namespace, const char *principal) {
    KM_AUTO(km_buffer) name = {0};
    km_buffer_printf(&name, "%s/%s", namespace, principal);
    uint8_t mac[SHA256_DIGEST_LENGTH];
    if (!EVP_Q_mac(NULL, "HMAC", NULL, "SHA2-256", NULL, state->rates_key, sizeof state->rates_key, name.data, name.len,
                   mac, sizeof mac, NULL))
        return km_fail_openssl("hash a principal");
    unsigned hash = 0;
    memcpy(&hash, mac, sizeof hash);
    pthread_mutex_lock(&state->rates_lock);
    bool allowed = km_rate_allows(&state->rates[hash % RATE_BUCKETS], LOGINS_PER_SECOND, km_now_us());
    pthread_mutex_unlock(&state->rates_lock);
    if (!allowed)
        return km_fail(KM_BUSY, "over the limit of %d logins a second; keep a token until it expires",
                       LOGINS_PER_SECOND);
    return KM_SUCCESS;
}
