#include "client/kmsctl/migrate/cross_check.h"

#include "client/kmsctl/cli/backoff.h"
#include "common/crypto/envelope.h"

// The plaintext, the message and, for a derived key, the context.
#define PROBE "kmsctl migrate vault: a check"

typedef struct {
    km_client *client;
    const km_source_key *key;
    uint32_t version;
} probe;

static KM_RESULT mismatch(const probe *p, const char *what) {
    return km_fail(KM_DATA_LOSS, "version %u differs between Vault and Keymill: %s", p->version, what);
}

static km_request request_for(const probe *p, km_op op) {
    km_request request = {.op = op, .key = p->key->keymill_name, .input = km_span_of(PROBE)};
    if (p->key->derived && op != KM_OP_VERIFY_HMAC)
        request.context = km_span_of(PROBE);
    return request;
}

// Sends the probe in the field `input_name`, and with a signature asks about that instead of naming the version.
static KM_RESULT ask_vault(const probe *p, const char *route, const char *input_name, km_span signature,
                           const km_json **data) {
    KM_AUTO(km_buffer) body = {0};
    km_json_begin_object(&body, NULL);
    km_json_put_base64(&body, input_name, km_span_of(PROBE));
    if (p->key->derived)
        km_json_put_base64(&body, "context", km_span_of(PROBE));
    if (signature.len > 0)
        km_json_put_string(&body, "signature", signature);
    else
        km_json_put_uint(&body, "key_version", p->version);
    km_json_end_object(&body);
    const char *path = km_arena_printf(p->key->arena, "%s/%s", route, p->key->name);
    return km_vault_post(p->key->vault, path, km_buffer_span(&body), p->key->arena, data);
}

static KM_RESULT made_by_vault(const probe *p, const char *route, const char *input_name, const char *output_name,
                               km_buffer *envelope) {
    const km_json *data = NULL;
    KM_TRY(ask_vault(p, route, input_name, (km_span){0}, &data));
    return km_envelope_from_text(km_json_string(km_json_get(data, output_name)), KM_BASE64, output_name, envelope);
}

// Keymill decrypts with a convergent key only what it would have encrypted to the same bytes.
static KM_RESULT check_encryption(const probe *p) {
    KM_AUTO(km_buffer) ciphertext = {0};
    KM_TRY(made_by_vault(p, "encrypt", "plaintext", "ciphertext", &ciphertext));
    km_request request = request_for(p, KM_OP_DECRYPT);
    request.input = km_buffer_span(&ciphertext);
    KM_AUTO(km_reply) reply = {0};
    km_status status = km_backoff_run_one(p->client, &request, &reply);
    if (status.code != KM_INVALID)
        KM_TRY(status);
    if (status.code != KM_OK || !km_span_is(km_secret_span(&reply.output), PROBE))
        return mismatch(p, "Vault's ciphertext does not decrypt");
    return KM_SUCCESS;
}

// Keymill signs and Vault verifies, because only signing shows that the private key has arrived.
static KM_RESULT check_signing(const probe *p) {
    km_request request = request_for(p, KM_OP_SIGN);
    request.key_version = p->version;
    KM_AUTO(km_reply) reply = {0};
    KM_AUTO(km_buffer) signature = {0};
    const km_json *data = NULL;
    KM_TRY(km_backoff_run_one(p->client, &request, &reply));
    KM_TRY(km_envelope_to_text(km_secret_span(&reply.output), KM_BASE64, &signature));
    KM_TRY(ask_vault(p, "verify", "input", km_buffer_span(&signature), &data));
    return km_json_true(km_json_get(data, "valid")) ? KM_SUCCESS : mismatch(p, "Vault rejects Keymill's signature");
}

static KM_RESULT check_hmac(const probe *p) {
    KM_AUTO(km_buffer) hmac = {0};
    KM_TRY(made_by_vault(p, "hmac", "input", "hmac", &hmac));
    km_request request = request_for(p, KM_OP_VERIFY_HMAC);
    request.signature = km_buffer_span(&hmac);
    KM_AUTO(km_reply) reply = {0};
    KM_TRY(km_backoff_run_one(p->client, &request, &reply));
    return reply.valid ? KM_SUCCESS : mismatch(p, "Vault's HMAC does not verify");
}

// A copy that lacks a private key which Vault has must not pass for a whole one.
static KM_RESULT check_public_key(const probe *p, const char *pem) {
    const km_source_key *key = p->key;
    const char *number = km_arena_printf(key->arena, "%u", p->version);
    Pb__ImportedVersion theirs = PB__IMPORTED_VERSION__INIT;
    KM_TRY(km_vault_key_take_public(key->type, km_json_get(km_json_get(key->description, "keys"), number), key->arena,
                                    &theirs));
    if (strcmp(theirs.public_key_pem, pem) != 0)
        return mismatch(p, "the public keys are not the same");

    const km_json *data = NULL;
    KM_TRY(km_source_key_check_exportable(key));
    KM_TRY(km_vault_get(key->vault, km_arena_printf(key->arena, "export/signing-key/%s/%s", key->name, number),
                        key->arena, &data));
    if (km_json_string(km_json_get(km_json_get(data, "keys"), number)).len > 0)
        return km_fail(
            KM_PRECONDITION,
            "Vault has the private key of version %u, and Keymill only its public key; export it from Vault, "
            "and add it with 'kmsctl key import-version --key-version %u'",
            p->version, p->version);
    return KM_SUCCESS;
}

static KM_RESULT check_private_key(const probe *p) {
    if (p->key->type->uses & KM_USE_ENCRYPT)
        KM_TRY(check_encryption(p));
    return p->key->type->uses & KM_USE_SIGN ? check_signing(p) : KM_SUCCESS;
}

// NULL unless Keymill has only the public key of that version.
static const char *lone_public_key(const Pb__Key *copy, uint32_t number) {
    for (size_t i = 0; copy && i < copy->n_versions; i++)
        if (copy->versions[i]->number == number && copy->versions[i]->public_only)
            return copy->versions[i]->public_key_pem;
    return NULL;
}

km_status km_cross_check_public_keys(const km_source_key *key, const Pb__Key *copy, uint32_t first, uint32_t last) {
    for (size_t i = 0; i < copy->n_versions; i++) {
        const Pb__KeyVersion *version = copy->versions[i];
        if (version->public_only && version->number >= first && version->number <= last)
            KM_TRY(check_public_key(&(probe){.key = key, .version = version->number}, version->public_key_pem));
    }
    return KM_SUCCESS;
}

km_status km_cross_check(km_client *client, const km_source_key *key, const Pb__Key *copy, uint32_t first,
                         uint32_t last, uint32_t *checked) {
    *checked = 0;
    for (probe p = {.client = client, .key = key, .version = first}; p.version <= last; p.version++) {
        const char *pem = lone_public_key(copy, p.version);
        KM_TRY(pem ? check_public_key(&p, pem) : check_private_key(&p));
        KM_TRY(check_hmac(&p));
        ++*checked;
    }
    return KM_SUCCESS;
}
