// Bare OpenSSL loops. Each has its own contexts and its own copy of the key, as a worker process has.
#include "bench/load/bare.h"

#include <openssl/evp.h>
#include <openssl/provider.h>
#include <openssl/rsa.h>
#include <pthread.h>
#include <stdlib.h>

#include "bench/process/interrupt.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/crypto/key_family.h"

enum { TAG_BYTES = 16, DIGEST_BYTES = 32, OUTPUT_ROOM_BYTES = 8192, CACHE_LINE_BYTES = 128 };

typedef struct loop {
    const km_bare *bare;
    pthread_t thread;
    bool (*once)(struct loop *);
    EVP_CIPHER_CTX *cipher;
    EVP_PKEY_CTX *operation;
    EVP_MD_CTX *message;
    EVP_PKEY *key;
    km_secret input, output;
    uint8_t nonce[12], tag[TAG_BYTES];
    bool worked;
    double ops, seconds, cpu_seconds;
    char padding[CACHE_LINE_BYTES]; // Keeps neighbours' nonces off each other's cache lines.
} loop;

struct km_bare {
    const km_bench_op *op;
    const km_key_type *type;
    OSSL_LIB_CTX *library;
    OSSL_PROVIDER *provider;
    EVP_CIPHER *cipher;
    EVP_MD *sha256;
    EVP_PKEY *key;
    loop *loops;
    size_t loop_count, started;
    atomic_bool stop;
};

static bool aead_encrypt(loop *self) {
    int len = 0;
    self->nonce[0]++; // Nonces repeat, under a throwaway key: only the cost matters.
    return EVP_EncryptInit_ex2(self->cipher, NULL, NULL, self->nonce, NULL) &&
           EVP_EncryptUpdate(self->cipher, self->output.data, &len, self->input.data, (int)self->input.len) &&
           EVP_EncryptFinal_ex(self->cipher, self->output.data + len, &len) &&
           EVP_CIPHER_CTX_ctrl(self->cipher, EVP_CTRL_AEAD_GET_TAG, TAG_BYTES, self->tag) > 0;
}

static bool aead_decrypt(loop *self) {
    int len = 0;
    return EVP_DecryptInit_ex2(self->cipher, NULL, NULL, self->nonce, NULL) &&
           EVP_DecryptUpdate(self->cipher, self->output.data, &len, self->input.data, (int)self->input.len) &&
           EVP_CIPHER_CTX_ctrl(self->cipher, EVP_CTRL_AEAD_SET_TAG, TAG_BYTES, self->tag) > 0 &&
           EVP_DecryptFinal_ex(self->cipher, self->output.data + len, &len) > 0;
}

static bool oaep_decrypt(loop *self) {
    size_t len = self->output.len;
    return EVP_PKEY_decrypt(self->operation, self->output.data, &len, self->input.data, self->input.len) > 0;
}

static bool hash_and_sign(loop *self) {
    uint8_t digest[DIGEST_BYTES];
    size_t len = self->output.len;
    return EVP_Digest(self->input.data, self->input.len, digest, NULL, self->bare->sha256, NULL) &&
           EVP_PKEY_sign(self->operation, self->output.data, &len, digest, sizeof digest) > 0;
}

static bool sign_message(loop *self) {
    size_t len = self->output.len;
    return EVP_DigestSignInit_ex(self->message, NULL, NULL, self->bare->library, NULL, self->key, NULL) > 0 &&
           EVP_DigestSign(self->message, self->output.data, &len, self->input.data, self->input.len) > 0;
}

static bool decapsulate(loop *self) {
    size_t len = self->output.len;
    return EVP_PKEY_decapsulate(self->operation, self->output.data, &len, self->input.data, self->input.len) > 0;
}

static bool derive(loop *self) {
    size_t len = self->output.len;
    return EVP_PKEY_derive(self->operation, self->output.data, &len) > 0;
}

static bool use_oaep(loop *self) {
    return EVP_PKEY_CTX_set_rsa_padding(self->operation, RSA_PKCS1_OAEP_PADDING) > 0 &&
           EVP_PKEY_CTX_set_rsa_oaep_md(self->operation, self->bare->sha256) > 0;
}

static void feed_output_back(loop *self, size_t len) {
    km_secret_free(&self->input);
    self->input = km_secret_copy((km_span){self->output.data, len});
}

static bool prepare_aead(loop *self) {
    static const uint8_t key[32] = {1};
    self->once = self->bare->op->op == KM_OP_ENCRYPT ? aead_encrypt : aead_decrypt;
    self->cipher = EVP_CIPHER_CTX_new();
    if (!self->cipher || !EVP_EncryptInit_ex2(self->cipher, self->bare->cipher, key, NULL, NULL) || !aead_encrypt(self))
        return false;
    feed_output_back(self, self->input.len);
    return true;
}

static bool prepare_oaep(loop *self) {
    self->once = oaep_decrypt;
    size_t len = self->output.len;
    if (EVP_PKEY_encrypt_init(self->operation) <= 0 || !use_oaep(self) ||
        EVP_PKEY_encrypt(self->operation, self->output.data, &len, self->input.data, self->input.len) <= 0)
        return false;
    feed_output_back(self, len);
    return EVP_PKEY_decrypt_init(self->operation) > 0 && use_oaep(self);
}

static bool prepare_decapsulation(loop *self) {
    self->once = decapsulate;
    uint8_t secret[DIGEST_BYTES];
    size_t len = self->output.len, secret_len = sizeof secret;
    if (EVP_PKEY_encapsulate_init(self->operation, NULL) <= 0 ||
        EVP_PKEY_encapsulate(self->operation, self->output.data, &len, secret, &secret_len) <= 0)
        return false;
    feed_output_back(self, len);
    return EVP_PKEY_decapsulate_init(self->operation, NULL) > 0;
}

// The peer is set once, whereas a worker reads and checks a peer's key in every call.
static bool prepare_agreement(loop *self) {
    self->once = derive;
    return EVP_PKEY_derive_init(self->operation) > 0 && EVP_PKEY_derive_set_peer(self->operation, self->key) > 0;
}

static bool prepare(loop *self) {
    const km_bare *bare = self->bare;
    if (!bare->type->is_asymmetric)
        return prepare_aead(self);
    self->key = EVP_PKEY_dup(bare->key);
    if (self->key && bare->op->op == KM_OP_SIGN && !(bare->type->takes & KM_TAKES_HASH)) {
        self->once = sign_message;
        self->message = EVP_MD_CTX_new();
        return self->message != NULL;
    }
    self->operation = self->key ? EVP_PKEY_CTX_new_from_pkey(bare->library, self->key, NULL) : NULL;
    if (self->operation && bare->op->op == KM_OP_DECRYPT)
        return prepare_oaep(self);
    if (self->operation && bare->op->op == KM_OP_DECAPSULATE)
        return prepare_decapsulation(self);
    if (self->operation && bare->op->op == KM_OP_AGREE)
        return prepare_agreement(self);
    self->once = hash_and_sign;
    return self->operation && EVP_PKEY_sign_init(self->operation) > 0 &&
           EVP_PKEY_CTX_set_signature_md(self->operation, bare->sha256) > 0;
}

static void *run_loop(void *context) {
    loop *self = context;
    // The first operation sets up blinding and the thread's random generator, so it is not timed.
    bool working = self->once(self);
    int64_t start_us = km_now_us(), start_cpu_us = km_clock_us(CLOCK_THREAD_CPUTIME_ID);
    uint64_t ops = 0;
    do {
        working = working && self->once(self);
        ops++;
    } while (working && !atomic_load_explicit(&self->bare->stop, memory_order_relaxed));
    self->cpu_seconds = (double)KM_MAX(km_clock_us(CLOCK_THREAD_CPUTIME_ID) - start_cpu_us, 1) / 1e6;
    self->seconds = (double)KM_MAX(km_now_us() - start_us, 1) / 1e6;
    self->ops = (double)ops;
    self->worked = working;
    return NULL;
}

static bool make_key(km_bare *bare) {
    const km_key_type *type = bare->type;
    if (type->is_asymmetric)
        bare->key = type->family->generate_pair(type, bare->library);
    else
        bare->cipher = EVP_CIPHER_fetch(bare->library, type->algorithm, NULL);
    bare->sha256 = EVP_MD_fetch(bare->library, "SHA256", NULL);
    return bare->sha256 && (bare->cipher || bare->key);
}

km_status km_bare_new(const km_bench_op *op, bool fips, km_bare **out) {
    KM_AUTO_PTR(km_bare) bare = KM_NEW(km_bare);
    bare->op = op;
    KM_TRY(km_key_type_find(km_span_of(op->key_type), &bare->type));
    if (fips) {
        // A library context of its own leaves the bench's TLS and reply checks as they are.
        bare->library = OSSL_LIB_CTX_new();
        if (bare->library && OSSL_LIB_CTX_load_config(bare->library, NULL))
            bare->provider = OSSL_PROVIDER_load(bare->library, "fips");
        if (!bare->provider || !EVP_default_properties_enable_fips(bare->library, 1))
            return km_fail(KM_PRECONDITION,
                           "cannot load OpenSSL's FIPS provider; install it, run 'openssl fipsinstall', "
                           "and include the result in the file that OPENSSL_CONF names");
    }
    if (!make_key(bare))
        return km_fail_openssl("make a key for the bare loop");
    *out = bare;
    bare = NULL;
    return KM_SUCCESS;
}

static bool start_thread(loop *self, int core) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (core >= 0) {
        cpu_set_t cores;
        CPU_ZERO(&cores);
        CPU_SET(core, &cores);
        pthread_attr_setaffinity_np(&attributes, sizeof cores, &cores);
    }
    bool started = pthread_create(&self->thread, &attributes, run_loop, self) == 0;
    pthread_attr_destroy(&attributes);
    return started;
}

// Returns whether every loop ran.
static bool end_loops(km_bare *bare, km_bare_rate *rate) {
    bare->stop = true;
    bool worked = bare->started == bare->loop_count;
    double ops = 0, cpu_seconds = 0;
    for (size_t i = 0; i < bare->loop_count; i++) {
        loop *self = &bare->loops[i];
        if (i < bare->started) {
            pthread_join(self->thread, NULL);
            worked = worked && self->worked;
            ops += self->ops;
            cpu_seconds += self->cpu_seconds;
            rate->per_second += self->ops / self->seconds;
            rate->per_cpu_second = ops / cpu_seconds;
        }
        EVP_CIPHER_CTX_free(self->cipher);
        EVP_PKEY_CTX_free(self->operation);
        EVP_MD_CTX_free(self->message);
        EVP_PKEY_free(self->key);
        km_secret_free(&self->input);
        km_secret_free(&self->output);
    }
    free(bare->loops);
    bare->loops = NULL;
    bare->loop_count = bare->started = 0;
    return worked;
}

km_status km_bare_start(km_bare *bare, size_t payload_bytes, size_t loops, int core) {
    bare->stop = false;
    bare->loops = km_alloc(loops, sizeof *bare->loops);
    bare->loop_count = loops;
    bool ready = true;
    for (size_t i = 0; ready && i < loops; i++) {
        bare->loops[i] = (loop){.bare = bare,
                                .input = km_secret_new(payload_bytes),
                                .output = km_secret_new(payload_bytes + OUTPUT_ROOM_BYTES)};
        ready = prepare(&bare->loops[i]);
    }
    while (ready && bare->started < loops && start_thread(&bare->loops[bare->started], core))
        bare->started++;
    if (bare->started == loops)
        return KM_SUCCESS;
    end_loops(bare, &(km_bare_rate){0});
    return ready ? km_fail(KM_INTERNAL, "cannot start %zu threads", loops) : km_fail_openssl("prepare the bare loop");
}

km_status km_bare_stop(km_bare *bare, km_bare_rate *out) {
    km_bare_rate rate = {0};
    if (!end_loops(bare, &rate))
        return km_fail(KM_INTERNAL, "OpenSSL failed in the bare %s loop", bare->op->name);
    *out = rate;
    return KM_SUCCESS;
}

km_status km_bare_run(km_bare *bare, size_t payload_bytes, size_t loops, int64_t duration_us, km_bare_rate *out) {
    KM_TRY(km_bare_start(bare, payload_bytes, loops, -1));
    km_status waited = km_pause(duration_us);
    KM_TRY(km_bare_stop(bare, out));
    return waited;
}

void km_bare_free(km_bare **bare) {
    km_bare *self = *bare;
    if (!self)
        return;
    end_loops(self, &(km_bare_rate){0});
    EVP_PKEY_free(self->key);
    EVP_MD_free(self->sha256);
    EVP_CIPHER_free(self->cipher);
    if (self->provider)
        OSSL_PROVIDER_unload(self->provider);
    OSSL_LIB_CTX_free(self->library);
    free(self);
    *bare = NULL;
}
