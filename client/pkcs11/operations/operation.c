#include "client/pkcs11/operations/operation.h"

#include <stdlib.h>

#include "client/lib/host_process.h"
#include "client/pkcs11/objects/attributes.h"
#include "client/pkcs11/objects/object_table.h"
#include "client/pkcs11/objects/storing.h"
#include "common/base/fallible.h"
#include "common/crypto/envelope.h"
#include "common/crypto/key_der.h"

static void free_progress(km_ck_progress *progress) {
    km_ck_operation *operation = KM_CONTAINER(progress, km_ck_operation, progress);
    if (!km_host_is_exiting())
        EVP_MD_CTX_free(operation->digest);
    km_ck_object_free(&operation->key);
    km_buffer_free(&operation->associated_data);
    km_buffer_free(&operation->input);
    free(operation);
}

static void km_ck_operation_free(km_ck_operation **operation) {
    if (*operation)
        free_progress(&(*operation)->progress);
}

static KM_CK_RESULT take(const km_ck_call *call, const km_ck_operation_class *of, km_ck_operation **out) {
    km_ck_progress *progress = NULL;
    KM_CK_TRY(km_ck_session_take(call->session, of->kind, &progress));
    *out = KM_CONTAINER(progress, km_ck_operation, progress);
    return CKR_OK;
}

static KM_CK_RESULT put(const km_ck_call *call, const km_ck_operation_class *of, km_ck_operation **operation) {
    km_ck_progress *progress = &(*operation)->progress;
    *operation = NULL;
    return km_ck_session_put(call->session, of->kind, progress);
}

// ---- Keys

static bool takes_key(const km_ck_mechanism *mechanism, const km_ck_object *key) {
    return key->kind->key_type == mechanism->key_type ||
           (mechanism->type == CKM_ECDH1_DERIVE && key->kind->key_type == CKK_EC_MONTGOMERY);
}

CK_RV km_ck_operation_key(const km_ck_call *call, CK_OBJECT_HANDLE handle, const km_ck_mechanism *mechanism,
                          CK_ATTRIBUTE_TYPE permission, const km_ck_object **out) {
    CK_RV result = km_ck_object_table_get(call, handle, out);
    if (result == CKR_OBJECT_HANDLE_INVALID || (result == CKR_OK && !(*out)->kind))
        return CKR_KEY_HANDLE_INVALID;
    KM_CK_TRY(result);
    if (!takes_key(mechanism, *out))
        return km_ck_fail(call, CKR_KEY_TYPE_INCONSISTENT, "the mechanism 0x%lx takes no key of type %s",
                          mechanism->type, (*out)->type->name);
    if (!km_ck_attribute_is_true(*out, permission))
        return km_ck_fail(call, CKR_KEY_FUNCTION_NOT_PERMITTED, "the attribute 0x%lx of this %s key is not true",
                          permission, (*out)->type->name);
    return CKR_OK;
}

km_status km_ck_operation_local_key(const km_ck_operation *operation, km_key_pair *out) {
    out->type = operation->key->type;
    return km_public_key_from_der(operation->key->value, &out->pkey);
}

km_span km_ck_envelope(km_ck_call *call, const km_ck_object *key, km_span first, km_span second) {
    KM_AUTO(km_buffer) envelope = {0};
    km_envelope_put_header(&envelope, key->identity.version);
    km_buffer_append(&envelope, first);
    km_buffer_append(&envelope, second);
    return km_arena_copy(&call->arena, km_buffer_span(&envelope));
}

CK_RV km_ck_envelope_open(const km_ck_call *call, const km_ck_object *key, km_span envelope, km_span *body) {
    uint32_t version = 0;
    if (km_envelope_open(envelope, "result", &version, body).code != KM_OK || version != key->identity.version)
        return km_ck_fail(call, CKR_DEVICE_ERROR, "the cluster's result is not from the version that was asked for");
    return CKR_OK;
}

// ---- The Init

static bool hashes_in_module(const km_ck_mechanism *mechanism) {
    return mechanism->hash && mechanism->scheme != KM_CK_HMAC;
}

static KM_CK_RESULT hashing_failed(const km_ck_call *call) {
    return km_ck_fail(call, CKR_FUNCTION_FAILED, "%s", km_status_openssl("hash").message);
}

// The application need not keep its parameters after the Init. The one exception is the IV that GCM writes back.
static KM_CK_RESULT prepare(const km_ck_call *call, km_ck_operation *operation) {
    km_ck_parameters *parameters = &operation->parameters;
    km_buffer_append(&operation->associated_data, parameters->associated_data);
    parameters->associated_data = km_buffer_span(&operation->associated_data);
    if (parameters->iv)
        memcpy(operation->iv, parameters->iv, sizeof operation->iv);
    if (!hashes_in_module(parameters->mechanism))
        return CKR_OK;

    KM_OPENSSL(EVP_MD) hash = EVP_MD_fetch(NULL, parameters->hash->algorithm, NULL);
    operation->digest = EVP_MD_CTX_new();
    if (!hash || !operation->digest || EVP_DigestInit_ex2(operation->digest, hash, NULL) <= 0)
        return hashing_failed(call);
    return CKR_OK;
}

CK_RV km_ck_operation_init(km_ck_call *call, const km_ck_operation_class *of, const CK_MECHANISM *mechanism,
                           CK_OBJECT_HANDLE key) {
    if (!mechanism)
        return CKR_ARGUMENTS_BAD;
    KM_CK_TRY(km_ck_session_check_idle(call->session, of->kind));
    KM_AUTO_PTR(km_ck_operation) operation = calloc(1, sizeof *operation);
    if (!operation)
        return CKR_HOST_MEMORY;
    operation->progress.free = free_progress;

    KM_CK_TRY(km_ck_parameters_read(call, mechanism, of->use, &operation->parameters));
    if (of->permission)
        KM_CK_TRY(km_ck_operation_key(call, key, operation->parameters.mechanism, of->permission, &operation->key));
    if (of->check)
        KM_CK_TRY(of->check(call, operation));
    if (operation->key && km_ck_object_is_private(operation->key) && !km_ck_object_is_in_cluster(operation->key))
        KM_CK_TRY(km_ck_secret_upload(call, key, &operation->key));
    KM_CK_TRY(prepare(call, operation));
    return put(call, of, &operation);
}

// ---- The input

// A ciphertext is longer than its plaintext by the tag.
static bool is_too_long(const km_ck_operation_class *of, size_t so_far, size_t more) {
    size_t most = KM_MAX_INPUT_BYTES + (of->kind == KM_CK_DECRYPT ? KM_CK_GCM_TAG_BYTES : 0);
    return more > most - so_far;
}

static KM_CK_RESULT add_part(const km_ck_call *call, const km_ck_operation_class *of, km_ck_operation *operation,
                             km_span part) {
    if (operation->digest)
        return EVP_DigestUpdate(operation->digest, part.data, part.len) > 0 ? CKR_OK : hashing_failed(call);
    if (is_too_long(of, operation->input.len, part.len))
        return of->if_too_long;
    if (!km_buffer_try_reserve(&operation->input, part.len))
        return CKR_HOST_MEMORY;
    km_buffer_append(&operation->input, part);
    return CKR_OK;
}

static bool is_readable(km_span given) {
    return given.data || given.len == 0;
}

// A caller that is told to expect 0 bytes allocates none, and passes NULL again. That call would only be another
// question, and the caller would take its CKR_OK to mean that the input was accepted, or that GCM's tag was right.
static size_t length_to_announce(size_t output_bytes) {
    return KM_MAX(output_bytes, 1);
}

CK_RV km_ck_operation_update(km_ck_call *call, const km_ck_operation_class *of, km_span part) {
    KM_AUTO_PTR(km_ck_operation) operation = NULL;
    KM_CK_TRY(take(call, of, &operation));
    if (!is_readable(part))
        return CKR_ARGUMENTS_BAD;
    operation->in_parts = true;
    KM_CK_TRY(add_part(call, of, operation, part));
    return put(call, of, &operation);
}

CK_RV km_ck_operation_update_cipher(km_ck_call *call, const km_ck_operation_class *of, km_span part,
                                    const CK_BYTE *output, CK_ULONG *output_len) {
    if (output && output_len) {
        *output_len = 0;
        return km_ck_operation_update(call, of, part);
    }

    // This only asks for the length, and the same part will come again.
    KM_AUTO_PTR(km_ck_operation) operation = NULL;
    KM_CK_TRY(take(call, of, &operation));
    if (!output_len || !is_readable(part))
        return CKR_ARGUMENTS_BAD;
    *output_len = length_to_announce(0);
    return put(call, of, &operation);
}

// ---- The last call

static KM_CK_RESULT finish_digest(km_ck_call *call, km_ck_operation *operation, km_span last_part, km_span *out) {
    uint8_t *digest = km_arena_reserve(&call->arena, EVP_MAX_MD_SIZE);
    unsigned len = 0;
    if (EVP_DigestUpdate(operation->digest, last_part.data, last_part.len) <= 0 ||
        EVP_DigestFinal_ex(operation->digest, digest, &len) <= 0)
        return hashing_failed(call);
    *out = (km_span){digest, len};
    return CKR_OK;
}

// Sets *goes_on if the application has only learnt a length, and will call again.
static KM_CK_RESULT finish(km_ck_call *call, const km_ck_operation_class *of, km_ck_operation *operation,
                           const km_ck_last_call *last, bool *goes_on) {
    bool has_output = of->kind != KM_CK_VERIFY;
    if (!is_readable(last->input) || !is_readable(last->signature) || (has_output && !last->output_len))
        return CKR_ARGUMENTS_BAD;
    if (last->is_whole && operation->in_parts)
        return CKR_OPERATION_ACTIVE;

    km_span input = last->is_whole ? last->input : km_buffer_span(&operation->input);
    if (!operation->digest && is_too_long(of, 0, input.len))
        return of->if_too_long;
    size_t output_bytes = 0;
    bool is_exact = true;
    KM_CK_TRY(of->measure(operation, operation->digest ? operation->parameters.hash->digest_bytes : input.len,
                          &output_bytes, &is_exact));
    if (has_output && (!last->output || (is_exact && *last->output_len < output_bytes))) {
        *goes_on = true;
        *last->output_len = length_to_announce(output_bytes);
        return last->output ? CKR_BUFFER_TOO_SMALL : CKR_OK;
    }

    km_span output = {0};
    if (operation->digest)
        KM_CK_TRY(finish_digest(call, operation, input, &input));
    KM_CK_TRY(of->run(call, operation, input, last->signature, &output));
    if (!has_output)
        return CKR_OK;
    if (is_exact && output.len != output_bytes)
        return km_ck_fail(call, CKR_DEVICE_ERROR, "the result has %zu bytes, and not %zu", output.len, output_bytes);
    *goes_on = *last->output_len < output.len;
    return km_ck_give(output.data, output.len, 1, last->output, last->output_len);
}

CK_RV km_ck_operation_finish(km_ck_call *call, const km_ck_operation_class *of, km_ck_last_call last) {
    KM_AUTO_PTR(km_ck_operation) operation = NULL;
    KM_CK_TRY(take(call, of, &operation));
    bool goes_on = false;
    CK_RV result = finish(call, of, operation, &last, &goes_on);
    if (goes_on)
        KM_CK_TRY(put(call, of, &operation));
    return result;
}
