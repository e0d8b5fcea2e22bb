#include "common/objects/mechanism.h"

#include "common/crypto/aead.h"
#include "common/crypto/oaep.h"
#include "common/formats/protobuf.h"
#include "common/formats/wire.h"

enum { ALGORITHM = 1, MODE, PADDING, HASH, MGF1_HASH, SALT, SALT_BYTES, TAG_BYTES, NONCE_BYTES, NONCE_SOURCE, LABEL };
_Static_assert(LABEL == KM_MECHANISM_NUMBERS + 1, "the label follows the numbers");

#define ALGORITHM_OF(name) PB__MECHANISM_ALGORITHM__MECHANISM_ALGORITHM_##name
#define PADDING_OF(name) PB__MECHANISM_PADDING__MECHANISM_PADDING_##name

// ---- Encoding

// The most bytes, or the highest value, of each field. Sizes have lower limits, which depend on the key and the mode.
static const uint32_t limit_of[LABEL + 1] = {
    [ALGORITHM] = ALGORITHM_OF(HMAC),
    [MODE] = PB__MECHANISM_MODE__MECHANISM_MODE_CBC,
    [PADDING] = PADDING_OF(PKCS1V15),
    [HASH] = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA1,
    [MGF1_HASH] = PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA1,
    [SALT] = PB__SALT__SALT_EXACT,
    [SALT_BYTES] = INT32_MAX,
    [TAG_BYTES] = INT32_MAX,
    [NONCE_BYTES] = INT32_MAX,
    [NONCE_SOURCE] = PB__NONCE_SOURCE__NONCE_SOURCE_CALLER,
    [LABEL] = KM_MAX_OAEP_LABEL_BYTES,
};

static const char *field_name(uint32_t number) {
    return protobuf_c_message_descriptor_get_field(&pb__mechanism__descriptor, number)->name;
}

// Refuses unknown fields and unknown enum values.
static KM_RESULT decode(km_span bytes, km_mechanism *out) {
    *out = (km_mechanism){0};
    uint32_t seen = 0;
    for (km_field field; bytes.len > 0;) {
        if (!km_wire_take(&bytes, &field))
            return km_fail(KM_INVALID, "the mechanism is not well-formed");
        if (field.number > LABEL || (seen & 1U << field.number) || field.has_bytes != (field.number == LABEL))
            return km_fail(KM_INVALID, "a mechanism does not take field %u, or not twice, or not of that type",
                           field.number);
        seen |= 1U << field.number;

        uint64_t amount = field.has_bytes ? field.bytes.len : field.value;
        if (amount > limit_of[field.number])
            return km_fail(KM_INVALID, "the mechanism's %s is over the limit of %u", field_name(field.number),
                           limit_of[field.number]);
        if (field.has_bytes)
            out->label = field.bytes;
        else
            out->numbers[field.number - 1] = (uint32_t)field.value;
    }
    return KM_SUCCESS;
}

km_span km_mechanism_encode_in(const km_mechanism *mechanism, km_arena *arena) {
    // A field's tag takes one byte, and its number or length at most five.
    uint8_t *start = km_arena_reserve(arena, (size_t)LABEL * 6 + mechanism->label.len), *at = start;
    for (uint32_t number = 1; number <= KM_MECHANISM_NUMBERS; number++)
        at = km_wire_write_number(at, number, mechanism->numbers[number - 1]);
    at = km_wire_write_bytes(at, LABEL, mechanism->label);
    km_arena_shrink_last(arena, start, (size_t)(at - start));
    return (km_span){start, (size_t)(at - start)};
}

// ---- Resolving

// What is being resolved.
typedef struct {
    const km_key_type *type;
    const km_data_request *request;
    km_mechanism mechanism;
    bool produces;
    km_object_fault fault; // Of the failure, if there is one.
} question;

// What one way to use a key takes.
typedef struct {
    const char *description;
    uint32_t fields;   // A bit for each field of the mechanism, other than the algorithm and the padding.
    uint32_t paddings; // A bit for each value, other than the default.
    bool takes_nonce, authenticates;
} rules;

#define BIT(number) (1U << (number))

static const rules gcm = {.description = "AES-GCM",
                          .fields = BIT(MODE) | BIT(TAG_BYTES) | BIT(NONCE_BYTES) | BIT(NONCE_SOURCE),
                          .paddings = BIT(PADDING_OF(NONE)),
                          .takes_nonce = true,
                          .authenticates = true};
static const rules cbc = {.description = "AES-CBC",
                          .fields = BIT(MODE) | BIT(NONCE_BYTES) | BIT(NONCE_SOURCE),
                          .paddings = BIT(PADDING_OF(NONE)) | BIT(PADDING_OF(PKCS5)),
                          .takes_nonce = true};
// PKCS#1 v1.5 decryption would be a padding oracle, with which a caller could also sign.
static const rules oaep = {.description = "RSA encryption, which is OAEP",
                           .fields = BIT(HASH) | BIT(MGF1_HASH) | BIT(LABEL),
                           .paddings = BIT(PADDING_OF(OAEP))};
static const rules pss = {.description = "an RSA signature",
                          .fields = BIT(HASH) | BIT(MGF1_HASH) | BIT(SALT) | BIT(SALT_BYTES),
                          .paddings = BIT(PADDING_OF(PSS))};
static const rules pkcs1 = {
    .description = "an RSA PKCS#1 v1.5 signature", .fields = BIT(HASH), .paddings = BIT(PADDING_OF(PKCS1V15))};
static const rules of_digest = {
    .description = "a signature with this key", .fields = BIT(HASH), .paddings = BIT(PADDING_OF(NONE))};
static const rules of_message = {.description = "a signature with this key", .paddings = BIT(PADDING_OF(NONE))};
static const rules hmac = {.description = "an HMAC", .fields = BIT(HASH), .paddings = BIT(PADDING_OF(NONE))};

static KM_RESULT check_fields(const km_mechanism *mechanism, const km_key_type *type, const rules *allowed) {
    static const char *const paddings[] = {[PADDING_OF(NONE)] = "none",
                                           [PADDING_OF(PKCS5)] = "PKCS5",
                                           [PADDING_OF(OAEP)] = "OAEP",
                                           [PADDING_OF(PSS)] = "PSS",
                                           [PADDING_OF(PKCS1V15)] = "PKCS#1 v1.5"};
    uint32_t algorithm = allowed == &hmac ? ALGORITHM_OF(HMAC) : type->mechanism_algorithm;
    if (mechanism->algorithm && mechanism->algorithm != algorithm)
        return km_fail(KM_INVALID, "the mechanism names another algorithm than a key of type %s has for %s", type->name,
                       allowed->description);
    if (mechanism->padding && !(allowed->paddings & BIT(mechanism->padding)))
        return km_fail(KM_INVALID, "the padding %s is not supported for %s", paddings[mechanism->padding],
                       allowed->description);

    for (uint32_t number = MODE; number <= LABEL; number++) {
        bool is_set = number == LABEL ? mechanism->label.len > 0 : mechanism->numbers[number - 1] != 0;
        if (is_set && number != PADDING && !(allowed->fields & BIT(number)))
            return km_fail(KM_INVALID, "the mechanism's %s does not apply to %s", field_name(number),
                           allowed->description);
    }
    return KM_SUCCESS;
}

static KM_RESULT check_cipher_fields(const question *asked, const rules *allowed) {
    const km_data_request *request = asked->request;
    KM_TRY(check_fields(&asked->mechanism, asked->type, allowed));
    if (!allowed->takes_nonce && request->nonce.len > 0)
        return km_fail(KM_INVALID, "a nonce does not apply to %s", allowed->description);
    if (!allowed->authenticates && (request->associated_data.len > 0 || request->signature.len > 0))
        return km_fail(KM_INVALID, "associated data and tags do not apply to %s", allowed->description);
    return KM_SUCCESS;
}

// A size may be named in the mechanism, or follow from the value that is given.
static KM_RESULT agreed_size(const char *what, size_t named, km_span given, size_t usual, size_t *out) {
    if (named > 0 && given.len > 0 && named != given.len)
        return km_fail(KM_INVALID, "the %s has %zu bytes, but the mechanism says %zu", what, given.len, named);
    *out = named > 0 || given.len > 0 ? KM_MAX(named, given.len) : usual;
    return KM_SUCCESS;
}

static KM_RESULT resolve_nonce(question *asked, km_resolved_mechanism *out) {
    km_span nonce = asked->request->nonce;
    uint32_t source = asked->mechanism.nonce_source;
    if (nonce.len == 0 && (!asked->produces || source == PB__NONCE_SOURCE__NONCE_SOURCE_CALLER)) {
        asked->fault = KM_OBJECT_FAULT_NO_NONCE;
        return km_fail(KM_INVALID, "the request needs a nonce or IV%s",
                       asked->produces ? ", since the mechanism asks for no random one" : ": that of the encryption");
    }
    if (nonce.len > 0 && asked->produces && source == PB__NONCE_SOURCE__NONCE_SOURCE_SERVER)
        return km_fail(KM_INVALID, "the mechanism asks for a random nonce or IV, so the request cannot have its own");
    out->draws_nonce = nonce.len == 0;
    out->takes_nonce = asked->produces && nonce.len > 0;

    size_t usual = out->cbc ? KM_AES_BLOCK_BYTES : KM_AEAD_NONCE_BYTES;
    KM_TRY(agreed_size("nonce or IV", asked->mechanism.nonce_bytes, nonce, usual, &out->nonce_bytes));
    if (out->cbc && out->nonce_bytes != KM_AES_BLOCK_BYTES)
        return km_fail(KM_INVALID, "the IV of AES-CBC has %d bytes, not %zu", KM_AES_BLOCK_BYTES, out->nonce_bytes);
    // A shorter random nonce would repeat long before the limit of 2^32 encryptions.
    size_t least = out->draws_nonce ? KM_AEAD_NONCE_BYTES : KM_MIN_GCM_NONCE_BYTES;
    if (out->nonce_bytes < least || out->nonce_bytes > KM_MAX_GCM_NONCE_BYTES)
        return km_fail(KM_INVALID, "a %snonce of AES-GCM has %zu to %d bytes, not %zu",
                       out->draws_nonce ? "random " : "", least, KM_MAX_GCM_NONCE_BYTES, out->nonce_bytes);
    return KM_SUCCESS;
}

static KM_RESULT resolve_gcm(question *asked, km_resolved_mechanism *out) {
    KM_TRY(check_cipher_fields(asked, &gcm));
    KM_TRY(
        agreed_size("tag", asked->mechanism.tag_bytes, asked->request->signature, KM_AEAD_TAG_BYTES, &out->tag_bytes));
    if (out->tag_bytes < KM_MIN_GCM_TAG_BYTES || out->tag_bytes > KM_AEAD_TAG_BYTES)
        return km_fail(KM_INVALID, "a tag of AES-GCM has %d to %d bytes, not %zu", KM_MIN_GCM_TAG_BYTES,
                       KM_AEAD_TAG_BYTES, out->tag_bytes);
    return resolve_nonce(asked, out);
}

static KM_RESULT resolve_cbc(question *asked, km_resolved_mechanism *out) {
    KM_TRY(check_cipher_fields(asked, &cbc));
    out->cbc = true;
    out->padded = asked->mechanism.padding == PADDING_OF(PKCS5);
    size_t len = asked->request->input.len;
    if (asked->produces && !out->padded && len % KM_AES_BLOCK_BYTES != 0)
        return km_fail(KM_INVALID, "without a padding AES-CBC takes whole blocks of %d bytes, not %zu bytes; use PKCS5",
                       KM_AES_BLOCK_BYTES, len);
    return resolve_nonce(asked, out);
}

static const km_hash_type *other_mgf1_hash(const km_mechanism *mechanism) {
    const km_hash_type *hash = km_hash_type_by_id(mechanism->mgf1_hash);
    return mechanism->mgf1_hash && hash != km_hash_type_by_id(mechanism->hash) ? hash : NULL;
}

static KM_RESULT resolve_oaep(const question *asked, km_resolved_mechanism *out) {
    KM_TRY(check_cipher_fields(asked, &oaep));
    out->scheme.hash = km_hash_type_by_id(asked->mechanism.hash);
    out->scheme.mgf1_hash = other_mgf1_hash(&asked->mechanism);
    out->label = asked->mechanism.label;
    return asked->produces ? km_oaep_check_plaintext(asked->type, out->scheme.hash, asked->request->input) : KM_SUCCESS;
}

static const rules *signature_rules(const question *asked) {
    if (asked->type->takes & KM_TAKES_PADDING)
        return asked->mechanism.padding == PADDING_OF(PKCS1V15) ? &pkcs1 : &pss;
    return asked->type->takes & KM_TAKES_HASH ? &of_digest : &of_message;
}

static KM_RESULT resolve_signature(const question *asked, km_resolved_mechanism *out) {
    const km_mechanism *mechanism = &asked->mechanism;
    const rules *allowed = signature_rules(asked);
    KM_TRY(check_fields(mechanism, asked->type, allowed));
    if (asked->produces && mechanism->hash == PB__HASH_ALGORITHM__HASH_ALGORITHM_SHA1)
        return km_fail(KM_INVALID, "SHA-1 only verifies old signatures; sign with SHA-256 or another hash");

    bool salt_like_hash = allowed == &pss && asked->produces && !mechanism->salt;
    const km_signature_options options = {.hash = mechanism->hash,
                                          .padding = allowed == &pkcs1 ? PB__PADDING__PADDING_PKCS1V15 : 0,
                                          .salt = salt_like_hash ? PB__SALT__SALT_HASH : mechanism->salt,
                                          .salt_bytes = mechanism->salt_bytes,
                                          .prehashed = asked->request->prehashed,
                                          .verifying = !asked->produces,
                                          .input_bytes = asked->request->input.len};
    KM_TRY(km_signature_scheme_read(asked->type, &options, &out->scheme));
    out->scheme.mgf1_hash = other_mgf1_hash(mechanism);
    return KM_SUCCESS;
}

static KM_RESULT resolve(question *asked, unsigned key_use, km_resolved_mechanism *out) {
    KM_TRY(decode(asked->request->mechanism, &asked->mechanism));
    if (key_use == KM_USE_SIGN)
        return resolve_signature(asked, out);
    if (key_use == KM_USE_OBJECT_HMAC) {
        out->scheme.hash = km_hash_type_by_id(asked->mechanism.hash);
        return check_fields(&asked->mechanism, asked->type, &hmac);
    }

    if (asked->type->is_asymmetric)
        return resolve_oaep(asked, out);
    if (asked->mechanism.mode == PB__MECHANISM_MODE__MECHANISM_MODE_CBC)
        return resolve_cbc(asked, out);
    return resolve_gcm(asked, out);
}

km_status km_mechanism_resolve(const km_key_type *type, const km_operation *operation, const km_data_request *request,
                               km_resolved_mechanism *out, km_object_fault *fault) {
    question asked = {
        .type = type, .request = request, .produces = operation->produces, .fault = KM_OBJECT_FAULT_MECHANISM};
    *out = (km_resolved_mechanism){0};
    km_status status = resolve(&asked, operation->key_use, out);
    if (status.code != KM_OK)
        *fault = asked.fault;
    return status;
}

km_status km_mechanism_resolve_oaep(const km_key_type *type, const km_operation *operation,
                                    const km_data_request *request, km_resolved_mechanism *out) {
    if (!(type->uses & KM_USE_OAEP))
        return km_fail(KM_INVALID, "only an RSA key takes a mechanism, and this key is of type %s", type->name);
    question asked = {.type = type, .request = request, .produces = operation->produces};
    KM_TRY(decode(request->mechanism, &asked.mechanism));
    if (asked.mechanism.algorithm || asked.mechanism.padding)
        return km_fail(KM_INVALID, "the key decides the mechanism's %s; give only a hash, an mgf1_hash and a label",
                       field_name(asked.mechanism.algorithm ? ALGORITHM : PADDING));
    *out = (km_resolved_mechanism){0};
    return resolve_oaep(&asked, out);
}
