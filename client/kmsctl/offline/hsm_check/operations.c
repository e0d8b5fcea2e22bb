// What is tried with each throwaway key.
#include "client/kmsctl/offline/hsm_check/hsm_check.h"

#define MESSAGE km_span_of("kmsctl hsm check")
enum { FIRST_SIZE_BYTES = 1024 };

static KM_RESULT call(const km_hsm_key *key, km_method_id method, const km_data_request *request, km_buffer *output) {
    return km_local_worker_call(&key->check->worker, 0, method, key->record, request, output);
}

// ---- Signatures, each of which the worker verifies before it returns it

static KM_RESULT try_sign(const km_hsm_key *key, km_buffer *note) {
    KM_AUTO(km_buffer) signature = {0};
    KM_TRY(call(key, KM_METHOD_SIGN, &(km_data_request){.input = MESSAGE}, &signature));
    if (!(key->type->takes & KM_TAKES_PADDING))
        return KM_SUCCESS;

    const km_data_request longest = {.input = MESSAGE,
                                     .salt = PB__SALT__SALT_EXACT,
                                     .salt_bytes = (uint32_t)km_pss_longest_salt(key->type, km_hash_type_by_id(0))};
    km_status status = call(key, KM_METHOD_SIGN, &longest, &signature);
    if (status.code != KM_UNSUPPORTED)
        KM_TRY(status);
    km_buffer_printf(note, "PSS with %s", status.code == KM_OK ? "the longest salt" : "a salt as long as the hash");
    return KM_SUCCESS;
}

static KM_RESULT try_sign_pkcs1(const km_hsm_key *key, km_buffer *note) {
    (void)note;
    KM_AUTO(km_buffer) signature = {0};
    const km_data_request request = {.input = MESSAGE, .padding = PB__PADDING__PADDING_PKCS1V15};
    return call(key, KM_METHOD_SIGN, &request, &signature);
}

// ---- Encryption

static KM_RESULT round_trip(const km_hsm_key *key, km_data_request request, km_buffer *sealed) {
    km_span plaintext = request.input;
    KM_TRY(call(key, KM_METHOD_ENCRYPT, &request, sealed));
    KM_AUTO(km_buffer) opened = {0};
    request.input = km_buffer_span(sealed);
    KM_TRY(call(key, KM_METHOD_DECRYPT, &request, &opened));
    if (!km_span_equal(km_buffer_span(&opened), plaintext))
        return km_fail(KM_INTERNAL, "the token decrypted to other bytes than were encrypted");
    return KM_SUCCESS;
}

static KM_RESULT try_encryption_with(const km_hsm_key *key, km_span mechanism) {
    KM_AUTO(km_buffer) sealed = {0};
    km_data_request request = {.input = MESSAGE, .mechanism = mechanism};
    if (key->type->takes & KM_TAKES_ASSOCIATED_DATA)
        request.associated_data = MESSAGE;
    KM_TRY(round_trip(key, request, &sealed));

    KM_AUTO(km_buffer) opened = {0};
    sealed.data[sealed.len - 1] ^= 1;
    request.input = km_buffer_span(&sealed);
    km_status status = call(key, KM_METHOD_DECRYPT, &request, &opened);
    if (status.code == KM_OK)
        return km_fail(KM_INTERNAL, "the token decrypted a ciphertext that was changed");
    return status.code == KM_INVALID ? KM_SUCCESS : status;
}

static KM_RESULT try_encryption(const km_hsm_key *key, km_buffer *note) {
    (void)note;
    return try_encryption_with(key, (km_span){0});
}

static KM_RESULT try_oaep_sha1(const km_hsm_key *key, km_buffer *note) {
    (void)note;
    Pb__Mechanism mechanism = PB__MECHANISM__INIT;
    mechanism.hash = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA1;
    KM_AUTO(km_buffer) encoded = {0};
    km_pack(&mechanism, &encoded);
    return try_encryption_with(key, km_buffer_span(&encoded));
}

const km_hsm_trial km_hsm_trials[] = {
    {.name = "sign", .key_use = KM_USE_SIGN, .run = try_sign},
    {.name = "sign-pkcs1v15", .key_use = KM_USE_SIGN, .takes = KM_TAKES_PADDING, .run = try_sign_pkcs1},
    {.name = "encrypt", .key_use = KM_USE_ENCRYPT, .run = try_encryption},
    {.name = "encrypt-oaep-sha1", .key_use = KM_USE_OAEP, .run = try_oaep_sha1},
    {0},
};

// The size doubles until one is refused, so a slow token is not sent megabytes for nothing. Then the gap is halved.
km_status km_hsm_find_size_limit(const km_hsm_key *key, size_t *out) {
    KM_AUTO(km_secret) zeros = km_secret_new(KM_MAX_INPUT_BYTES);
    size_t fits = 0, refused = KM_MAX_INPUT_BYTES + 1;
    while (fits + 1 < refused && !*key->check->interrupted) {
        bool has_bound = refused <= KM_MAX_INPUT_BYTES;
        size_t size = has_bound ? (fits + refused) / 2 : KM_MIN(KM_MAX(2 * fits, FIRST_SIZE_BYTES), zeros.len);
        KM_AUTO(km_buffer) sealed = {0};
        km_status status = round_trip(key, (km_data_request){.input = {zeros.data, size}}, &sealed);
        if (status.code == KM_OK)
            fits = size;
        else if (status.code == KM_INVALID)
            refused = size;
        else
            return km_fail(status.code, "%zu bytes fit, and %zu fail: %s", fits, size, status.message);
    }
    *out = fits;
    return KM_SUCCESS;
}
