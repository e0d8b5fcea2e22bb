// The routes that work on data: what each reads from a request, and what it writes as a result.
#include <strings.h>

#include "common/base/limits.h"
#include "common/crypto/envelope.h"
#include "common/crypto/key_type.h"
#include "coordinator/fronts/transit/batch.h"
#include "coordinator/fronts/transit/routes.h"

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

static km_transit_input input_for(km_method_id method, const char *key) {
    return (km_transit_input){.method = method, .request.key = km_span_of(key)};
}

static KM_RESULT put_envelope(km_buffer *out, km_span envelope, km_base64_kind kind) {
    km_buffer_append_byte(out, '"');
    KM_TRY(km_envelope_to_text(envelope, kind, out));
    km_buffer_append_byte(out, '"');
    return KM_SUCCESS;
}

static void put_key_version(km_buffer *out, const km_data_response *response) {
    KM_JSON_PUT_NAME(out, "key_version");
    km_decimal_encode(response->key_version, out);
}

// ---- Encryption

static void refuse_other_modes(km_fields *fields) {
    km_fields_refuse(fields, "nonce", "nonces that the caller chooses");
    km_fields_refuse(fields, "iv", "initialisation vectors that the caller chooses");
    km_fields_choice(fields, "padding_scheme", CHOICES("oaep"));
    km_fields_choice(fields, "encrypt_padding_scheme", CHOICES("oaep"));
    km_fields_choice(fields, "decrypt_padding_scheme", CHOICES("oaep"));
}

static void read_encryption_options(km_fields *item, km_transit_input *input) {
    refuse_other_modes(item);
    input->request.context = km_fields_base64(item, "context");
    input->request.associated_data = km_fields_base64(item, "associated_data");
    if (input->method != KM_METHOD_DECRYPT)
        input->request.key_version = km_fields_number(item, "key_version");
}

static void read_plaintext(km_fields *item, km_transit_input *input) {
    // Go encodes a nil byte slice as null. Vault takes that as the empty plaintext, and we do so in a batch too.
    if (!km_fields_mentions(item, "plaintext"))
        km_fields_require(item, "plaintext");
    input->request.input = km_fields_base64(item, "plaintext");
    read_encryption_options(item, input);
}

static void read_ciphertext(km_fields *item, km_transit_input *input) {
    input->request.input = km_fields_envelope(item, "ciphertext", KM_BASE64);
    read_encryption_options(item, input);
}

static KM_RESULT write_ciphertext(const km_transit_input *shared, const km_data_response *response, km_buffer *out) {
    (void)shared;
    KM_JSON_PUT_NAME(out, "ciphertext");
    KM_TRY(put_envelope(out, response->output, KM_BASE64));
    put_key_version(out, response);
    if (response->extra.len > 0) // A data key.
        km_json_put_base64(out, "plaintext", response->extra);
    return KM_SUCCESS;
}

static KM_RESULT write_plaintext(const km_transit_input *shared, const km_data_response *response, km_buffer *out) {
    (void)shared;
    KM_JSON_PUT_NAME(out, "plaintext");
    km_json_put_base64(out, NULL, response->output);
    return KM_SUCCESS;
}

static KM_RESULT start_encryption(km_exchange *exchange, km_method_id method, const km_transit_operation *operation) {
    if (km_fields_get(&exchange->fields, "batch_input"))
        refuse_other_modes(&exchange->fields);
    const km_transit_input shared = input_for(method, exchange->parts[0]);
    return km_transit_batch_start(exchange, operation, &shared);
}

static KM_RESULT start_encrypt(km_exchange *exchange) {
    static const km_transit_operation operation = {.read_item = read_plaintext,
                                                   .write_result = write_ciphertext,
                                                   .failed_item_is_an_error = true,
                                                   .contexts_go_together = true,
                                                   .creates_key = true};
    return start_encryption(exchange, KM_METHOD_ENCRYPT, &operation);
}

static KM_RESULT start_decrypt(km_exchange *exchange) {
    static const km_transit_operation operation = {.read_item = read_ciphertext,
                                                   .write_result = write_plaintext,
                                                   .failed_result = "\"plaintext\":\"\"",
                                                   .failed_item_is_an_error = true,
                                                   .contexts_go_together = true};
    return start_encryption(exchange, KM_METHOD_DECRYPT, &operation);
}

static KM_RESULT start_rewrap(km_exchange *exchange) {
    static const km_transit_operation operation = {
        .read_item = read_ciphertext, .write_result = write_ciphertext, .contexts_go_together = true};
    return start_encryption(exchange, KM_METHOD_REWRAP, &operation);
}

static KM_RESULT start_data_key(km_exchange *exchange) {
    static const km_transit_operation operation = {.write_result = write_ciphertext};
    km_fields *fields = &exchange->fields;
    km_transit_input input = input_for(KM_METHOD_GENERATE_DATA_KEY, exchange->parts[1]);
    input.request.wrapped_only = strcmp(exchange->parts[0], "wrapped") == 0;
    if (!input.request.wrapped_only && strcmp(exchange->parts[0], "plaintext") != 0)
        return km_fail(KM_INVALID, "the path must be datakey/plaintext/NAME or datakey/wrapped/NAME");

    uint32_t bits = km_fields_mentions(fields, "bits") ? km_fields_number(fields, "bits") : 256;
    if (bits != 128 && bits != 256 && bits != 512)
        km_fields_fail(fields, "a data key has 128, 256 or 512 bits");
    input.request.size_bytes = bits / 8;
    read_encryption_options(fields, &input);
    return km_transit_batch_start(exchange, &operation, &input);
}

// ---- Signatures and HMACs

// The first of these that names a hash decides: the path, the field `name`, the older field "algorithm".
static km_span read_hash_name(km_fields *fields, const char *from_path, const char *name) {
    km_span older = km_fields_text(fields, "algorithm");
    km_span text = km_fields_text(fields, name);
    if (*from_path)
        return km_span_of(from_path);
    return text.len > 0 ? text : older;
}

static uint32_t find_hash(km_fields *fields, km_span text) {
    const km_hash_type *hash = NULL;
    if (text.len == 0)
        return PB__HASH_ALGORITHM__HASH_ALGORITHM_UNSPECIFIED;
    if (km_hash_type_find(text, &hash).code != KM_OK || hash->import_only) {
        text.len = KM_MIN(text.len, 40);
        km_fields_fail(fields, "the hash '%.*s' is not supported; use sha2- or sha3- with 224, 256, 384 or 512",
                       KM_SHOW(text));
        return PB__HASH_ALGORITHM__HASH_ALGORITHM_UNSPECIFIED;
    }
    // Naming the default must be the same as not naming it: Ed25519 takes nothing else.
    return hash == km_hash_type_by_id(0) ? PB__HASH_ALGORITHM__HASH_ALGORITHM_UNSPECIFIED : hash->id;
}

// Go's constants for "auto" and "hash" are 0 and -1, and Vault takes those too.
static void read_salt(km_fields *fields, km_data_request *request) {
    const char *text = km_fields_string(fields, "salt_length");
    if (!*text || strcasecmp(text, "auto") == 0 || strcmp(text, "0") == 0 || strcmp(text, "false") == 0)
        return;
    bool like_hash = strcasecmp(text, "hash") == 0 || strcmp(text, "-1") == 0;
    uint32_t bytes = like_hash ? 0 : km_fields_number(fields, "salt_length");
    if (request->padding == PB__PADDING__PADDING_PKCS1V15)
        return;
    request->salt = like_hash ? PB__SALT__SALT_HASH : PB__SALT__SALT_EXACT;
    request->salt_bytes = bytes;
}

static uint32_t read_hash(km_fields *fields, const char *from_path) {
    return find_hash(fields, read_hash_name(fields, from_path, "algorithm"));
}

// OpenBao asks for an external mu as if it were a digest of the hash "mldsa-mu".
static void read_signature_hash(km_fields *fields, const char *from_path, km_data_request *request) {
    km_span name = read_hash_name(fields, from_path, "hash_algorithm");
    bool prehashed = km_fields_bool(fields, "prehashed");
    request->external_mu = km_span_is(name, "mldsa-mu");
    if (!request->external_mu) {
        request->hash = find_hash(fields, name);
        request->prehashed = prehashed;
    } else if (!prehashed) {
        km_fields_fail(fields, "the hash mldsa-mu needs prehashed=true, and the 64 bytes of mu as the input");
    }
}

static km_transit_input read_signing_options(km_exchange *exchange, km_method_id method) {
    km_fields *fields = &exchange->fields;
    km_transit_input input = input_for(method, exchange->parts[0]);
    read_signature_hash(fields, exchange->parts[1], &input.request);
    if (km_fields_choice(fields, "signature_algorithm", CHOICES("pss", "pkcs1v15")) == 1)
        input.request.padding = PB__PADDING__PADDING_PKCS1V15;
    read_salt(fields, &input.request);
    if (km_fields_choice(fields, "marshaling_algorithm", CHOICES("asn1", "jws")) == 1) {
        input.request.encoding = PB__SIGNATURE_ENCODING__SIGNATURE_ENCODING_FIXED;
        input.signature_base64 = KM_BASE64_URL;
    }
    input.request.signature_context = km_fields_base64(fields, "signature_context");
    return input;
}

static void read_message(km_fields *item, km_transit_input *input) {
    if (input->in_batch && km_fields_get(item, "signature_context"))
        input->request.signature_context = km_fields_base64(item, "signature_context");
    input->request.input = km_fields_base64(item, "input");
    input->request.context = km_fields_base64(item, "context");
}

// A missing input is the empty message in a single request, and an error in a batch.
static void read_message_to_sign(km_fields *item, km_transit_input *input) {
    if (input->in_batch && !km_fields_mentions(item, "input"))
        km_fields_require(item, "input");
    read_message(item, input);
}

static KM_RESULT write_signature(const km_transit_input *shared, const km_data_response *response, km_buffer *out) {
    KM_JSON_PUT_NAME(out, "signature");
    KM_TRY(put_envelope(out, response->output, shared->signature_base64));
    put_key_version(out, response);
    if (response->extra.len > 0) // Vault has both spellings.
        km_json_put_base64(out, shared->in_batch ? "publickey" : "public_key", response->extra);
    return KM_SUCCESS;
}

static KM_RESULT start_sign(km_exchange *exchange) {
    static const km_transit_operation operation = {
        .read_item = read_message_to_sign, .write_result = write_signature, .failed_result = "\"key_version\":0"};
    km_transit_input shared = read_signing_options(exchange, KM_METHOD_SIGN);
    shared.request.key_version = km_fields_number(&exchange->fields, "key_version");
    return km_transit_batch_start(exchange, &operation, &shared);
}

static void read_signature_or_hmac(km_fields *item, km_transit_input *input) {
    km_fields_refuse(item, "cmac", "CMAC");
    read_message(item, input);
    if (km_fields_text(item, "hmac").len == 0) {
        input->request.signature = km_fields_envelope(item, "signature", input->signature_base64);
        return;
    }
    if (km_fields_text(item, "signature").len > 0)
        km_fields_fail(item, "give either a signature or an hmac to verify, not both");
    if (input->request.external_mu || input->request.signature_context.len > 0)
        km_fields_fail(item, "an hmac takes no signature_context, and not the hash mldsa-mu");
    input->method = KM_METHOD_VERIFY_HMAC;
    input->request = (km_data_request){.key = input->request.key,
                                       .input = input->request.input,
                                       .signature = km_fields_envelope(item, "hmac", KM_BASE64),
                                       .hash = input->request.hash};
}

static KM_RESULT write_validity(const km_transit_input *shared, const km_data_response *response, km_buffer *out) {
    (void)shared;
    km_json_put_bool(out, "valid", response->valid);
    return KM_SUCCESS;
}

static KM_RESULT start_verify(km_exchange *exchange) {
    static const km_transit_operation operation = {
        .read_item = read_signature_or_hmac, .write_result = write_validity, .failed_result = "\"valid\":false"};
    const km_transit_input shared = read_signing_options(exchange, KM_METHOD_VERIFY);
    return km_transit_batch_start(exchange, &operation, &shared);
}

static void read_input(km_fields *item, km_transit_input *input) {
    if (!km_fields_mentions(item, "input")) // As in Vault, null is the empty message.
        km_fields_require(item, "input");
    input->request.input = km_fields_base64(item, "input");
}

static KM_RESULT write_hmac(const km_transit_input *shared, const km_data_response *response, km_buffer *out) {
    if (shared->in_batch) // Vault has one form for the items of hmac and verify.
        km_json_put_bool(out, "valid", false);
    KM_JSON_PUT_NAME(out, "hmac");
    return put_envelope(out, response->output, KM_BASE64);
}

static KM_RESULT start_hmac(km_exchange *exchange) {
    static const km_transit_operation operation = {
        .read_item = read_input, .write_result = write_hmac, .failed_result = "\"valid\":false"};
    km_transit_input shared = input_for(KM_METHOD_HMAC, exchange->parts[0]);
    shared.request.hash = read_hash(&exchange->fields, exchange->parts[1]);
    shared.request.key_version = km_fields_number(&exchange->fields, "key_version");
    return km_transit_batch_start(exchange, &operation, &shared);
}

// ---- Hashes and random bytes

static KM_RESULT write_bytes(const km_transit_input *shared, const km_data_response *response, km_buffer *out) {
    const char *name = shared->method == KM_METHOD_HASH ? "sum" : "random_bytes";
    if (shared->hex)
        km_json_put_hex(out, name, response->output);
    else
        km_json_put_base64(out, name, response->output);
    return KM_SUCCESS;
}

static const km_transit_operation keyless_operation = {.write_result = write_bytes};

static KM_RESULT start_hash(km_exchange *exchange) {
    km_transit_input input = input_for(KM_METHOD_HASH, NULL);
    input.request.hash = read_hash(&exchange->fields, exchange->parts[0]);
    input.hex = km_fields_choice(&exchange->fields, "format", CHOICES("hex", "base64")) == 0;
    read_input(&exchange->fields, &input);
    return km_transit_batch_start(exchange, &keyless_operation, &input);
}

// The path may name a source, a size, or both in that order.
static KM_RESULT start_random(km_exchange *exchange) {
    km_fields *fields = &exchange->fields;
    const char *const *part = exchange->parts;
    if (strcmp(*part, "seal") == 0)
        return km_fail(KM_UNSUPPORTED, "Keymill does not support the random source 'seal'; use 'platform'");
    if (strcmp(*part, "platform") == 0 || strcmp(*part, "all") == 0)
        part++;

    uint64_t size = km_fields_mentions(fields, "bytes") ? km_fields_number(fields, "bytes") : 32;
    if (*part[0] && (*part[1] || !km_span_to_u64(km_span_of(part[0]), &size)))
        return km_fail(KM_INVALID, "the path must be random, random/BYTES or random/platform/BYTES");
    if (size < 1 || size > KM_MAX_RANDOM_BYTES)
        km_fields_fail(fields, "the number of random bytes must be from 1 to %d", KM_MAX_RANDOM_BYTES);
    km_fields_choice(fields, "source", CHOICES("platform", "all"));
    km_fields_refuse(fields, "drbg", "a choice of generator");

    km_transit_input input = input_for(KM_METHOD_GENERATE_RANDOM, NULL);
    input.request.size_bytes = (uint32_t)size;
    input.hex = km_fields_choice(fields, "format", CHOICES("base64", "hex")) == 1;
    return km_transit_batch_start(exchange, &keyless_operation, &input);
}

const km_route km_operation_routes[] = {
    {.verbs = KM_VERB_WRITE, .pattern = "encrypt/@", .start = start_encrypt},
    {.verbs = KM_VERB_WRITE, .pattern = "decrypt/@", .start = start_decrypt},
    {.verbs = KM_VERB_WRITE, .pattern = "sign/@", .start = start_sign},
    {.verbs = KM_VERB_WRITE, .pattern = "sign/@/*", .start = start_sign},
    {.verbs = KM_VERB_WRITE, .pattern = "verify/@", .start = start_verify},
    {.verbs = KM_VERB_WRITE, .pattern = "verify/@/*", .start = start_verify},
    {.verbs = KM_VERB_WRITE, .pattern = "hmac/@", .start = start_hmac},
    {.verbs = KM_VERB_WRITE, .pattern = "hmac/@/*", .start = start_hmac},
    {.verbs = KM_VERB_WRITE, .pattern = "rewrap/@", .start = start_rewrap},
    {.verbs = KM_VERB_WRITE, .pattern = "datakey/*/@", .start = start_data_key},
    {.verbs = KM_VERB_WRITE, .pattern = "hash", .start = start_hash},
    {.verbs = KM_VERB_WRITE, .pattern = "hash/*", .start = start_hash},
    {.verbs = KM_VERB_WRITE, .pattern = "random", .start = start_random},
    {.verbs = KM_VERB_WRITE, .pattern = "random/*", .start = start_random},
    {.verbs = KM_VERB_WRITE, .pattern = "random/*/*", .start = start_random},
    {0},
};
