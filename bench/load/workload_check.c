// The full check of sampled replies. Signatures are verified here rather than in the cluster: that check is
// independent of it, and it adds nothing to the CPU time of the servers that are being measured.
#include "bench/load/workload.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "common/base/memory.h"
#include "common/crypto/envelope.h"
#include "common/crypto/key_der.h"

typedef struct {
    const char *name;
    uint32_t version;
    EVP_PKEY *key;
} public_key;

static void public_key_free(public_key *cached) {
    EVP_PKEY_free(cached->key);
    *cached = (public_key){0};
}

static KM_RESULT fetch_public_key(km_client *client, const char *name, uint32_t version, public_key *cached) {
    if (cached->key && cached->version == version && strcmp(cached->name, name) == 0)
        return KM_SUCCESS;
    public_key_free(cached);
    KM_AUTO(km_secret) pem = {0};
    KM_TRY(km_key_public(client, name, version, &pem));
    BIO *text = BIO_new_mem_buf(pem.data, (int)pem.len);
    *cached = (public_key){name, version, text ? PEM_read_bio_PUBKEY(text, NULL, NULL, NULL) : NULL};
    BIO_free(text);
    return cached->key ? KM_SUCCESS : km_fail_openssl("read the public key");
}

static bool verifies(EVP_PKEY *key, const km_load_case *sent, km_span signature) {
    const km_key_type *type = km_key_type_of(key);
    if (!type)
        return false;

    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *settings = NULL;
    const char *digest = type->takes & KM_TAKES_HASH ? "SHA256" : NULL;
    bool pss = type->takes & KM_TAKES_PADDING && sent->request.padding != KM_PADDING_PKCS1V15;
    bool valid =
        context && EVP_DigestVerifyInit_ex(context, &settings, digest, NULL, NULL, key, NULL) == 1 &&
        (!pss || EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING) == 1) &&
        EVP_DigestVerify(context, signature.data, signature.len, sent->plaintext.data, sent->plaintext.len) == 1;
    EVP_MD_CTX_free(context);
    ERR_clear_error();
    return valid;
}

static KM_RESULT check_signatures(km_client *client, const km_sample *samples, size_t count, uint64_t *wrong) {
    KM_AUTO(public_key) cached = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t version = 0;
        km_span body = {0};
        if (km_envelope_open(km_secret_span(&samples[i].output), "signature", &version, &body).code != KM_OK) {
            ++*wrong;
            continue;
        }
        KM_TRY(fetch_public_key(client, samples[i].sent->request.key, version, &cached));
        if (!verifies(cached.key, samples[i].sent, body))
            ++*wrong;
    }
    return KM_SUCCESS;
}

static KM_RESULT check_ciphertexts(km_client *client, const km_sample *samples, size_t count, uint64_t *wrong) {
    KM_AUTO(km_arena) arena = {0};
    km_request *requests = KM_ARENA_NEW(&arena, km_request, count);
    km_reply *replies = KM_ARENA_NEW(&arena, km_reply, count);
    for (size_t i = 0; i < count; i++)
        requests[i] = (km_request){
            .op = KM_OP_DECRYPT, .key = samples[i].sent->request.key, .input = km_secret_span(&samples[i].output)};
    km_status status = km_run(client, requests, count, replies);
    for (size_t i = 0; i < count; i++) {
        km_code code = replies[i].status.code;
        bool differs = code == KM_OK && !km_span_equal(km_secret_span(&replies[i].output), samples[i].sent->plaintext);
        if (differs || code == KM_INVALID)
            ++*wrong;
        km_reply_free(&replies[i]);
    }
    return status.code == KM_INVALID ? KM_SUCCESS : status;
}

km_status km_workload_check(const km_workload *workload, const km_sample *samples, size_t count, uint64_t *wrong) {
    *wrong = 0;
    if (count == 0 || km_bench_op_has_known_output(workload->spec.op))
        return KM_SUCCESS;
    if (workload->spec.op->op == KM_OP_SIGN)
        return check_signatures(workload->client, samples, count, wrong);
    return check_ciphertexts(workload->client, samples, count, wrong);
}
