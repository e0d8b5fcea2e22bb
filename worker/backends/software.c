// Keys in the worker's own memory, used through OpenSSL.
#include <pthread.h>

#include "common/crypto/key_der.h"
#include "common/crypto/oaep.h"
#include "worker/backends/backend.h"
#include "worker/keys/material.h"

static KM_RESULT open_software(const km_backend_config *config, km_backend_info *info, void **state) {
    (void)config;
    // With two frames, the next one is on its way while one runs.
    *info = (km_backend_info){
        .threads = 1,
        .windows =
            {
                [KM_COST_SYMMETRIC] = {.frames = 2},
                [KM_COST_ASYMMETRIC] = {.frames = 2},
                [KM_COST_GENERATION] = {.frames = 1},
            },
    };
    *state = NULL;
    return KM_SUCCESS;
}

static void close_software(void *state) {
    (void)state;
}

// A bit for each type that OpenSSL has. FIPS providers differ in what they approve: that of OpenSSL 3.1 has no Ed25519.
// The first to ask is the worker's Hello, so FIPS mode is on by then.
static uint64_t available_types;

static void find_available_types(void) {
    for (size_t i = 0; i < km_key_type_count; i++)
        available_types |= (uint64_t)km_key_type_is_in_openssl(&km_key_types[i]) << i;
}

static unsigned abilities(void *state, const km_key_type *type) {
    (void)state;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_available_types);
    bool is_available = available_types >> (type - km_key_types) & 1;
    return is_available ? KM_CAN_SIGN | KM_CAN_DECRYPT | KM_CAN_HMAC | KM_CAN_OAEP : 0;
}

static KM_RESULT generate(const km_backend_thread *thread, const km_new_key *wanted, km_material *out) {
    (void)thread;
    if (wanted->adopt_object[0])
        return km_fail(KM_INVALID, "only a key on a card can be adopted; name its backend, or import the key");
    return km_material_generate(wanted->type, wanted->size_bytes, out);
}

static KM_RESULT sign(const km_backend_thread *thread, km_unwrapped_key *key, const km_signature_scheme *scheme,
                      km_span input, km_buffer *out) {
    (void)thread;
    return key->type->family->sign(&key->pair, scheme, input, out);
}

// The FIPS module makes one nonce for each context, even after a new key, so each message needs a fresh one.
static KM_RESULT encrypt_with_module_nonce(const EVP_CIPHER *cipher, const km_unwrapped_key *key,
                                           km_span associated_data, km_span plaintext, km_buffer *out) {
    KM_OPENSSL(EVP_CIPHER_CTX) context = EVP_CIPHER_CTX_new();
    if (!context || EVP_EncryptInit_ex2(context, cipher, key->working_key, NULL, NULL) <= 0)
        return km_fail_openssl("set a cipher's key");
    return key->type->family->seal(context, NULL, associated_data, plaintext, out);
}

static KM_RESULT encrypt_symmetric(const km_backend_thread *thread, km_unwrapped_key *key, const uint8_t *nonce,
                                   km_span associated_data, km_span plaintext, km_buffer *out) {
    EVP_CIPHER_CTX *context = NULL;
    KM_TRY(km_ciphers_keyed(thread->ciphers, key, &context));
    if (!nonce)
        return encrypt_with_module_nonce(EVP_CIPHER_CTX_get0_cipher(context), key, associated_data, plaintext, out);
    return key->type->family->seal(context, nonce, associated_data, plaintext, out);
}

static KM_RESULT decrypt(const km_backend_thread *thread, km_unwrapped_key *key, km_span associated_data, km_span body,
                         km_buffer *out) {
    if (key->type->is_asymmetric)
        return key->type->family->decrypt(&key->pair, body, out);
    EVP_CIPHER_CTX *context = NULL;
    KM_TRY(km_ciphers_keyed(thread->ciphers, key, &context));
    return key->type->family->open(context, associated_data, body, out);
}

static KM_RESULT decrypt_oaep(const km_backend_thread *thread, km_unwrapped_key *key, const km_signature_scheme *scheme,
                              km_span label, km_span body, km_buffer *out) {
    (void)thread;
    return km_oaep_decrypt(&key->pair, scheme, label, body, out);
}

const km_backend km_software_backend = {
    .name = KM_SOFTWARE_BACKEND,
    .open = open_software,
    .close = close_software,
    .abilities = abilities,
    .generate = generate,
    .sign = sign,
    .encrypt = encrypt_symmetric,
    .decrypt = decrypt,
    .decrypt_oaep = decrypt_oaep,
};
