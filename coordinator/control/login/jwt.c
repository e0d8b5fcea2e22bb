#include "coordinator/control/login/jwt.h"

#include <math.h>
#include <stdlib.h>

#include <openssl/err.h>
#include <openssl/rsa.h>

#include "common/checks/role_check.h"
#include "common/crypto/ecdsa_signature.h"
#include "common/crypto/key_der.h"

// Each algorithm fixes the kind of key, so that a token cannot choose how a key is used.
typedef struct km_jwt_algorithm {
    const char *name;
    const char *key_kinds[2]; // As OpenSSL names them.
    const char *digest;
    const char *ecdsa_type;
    bool is_pss;
} algorithm;

static const algorithm algorithms[] = {
    {.name = "RS256", .key_kinds = {"RSA"}, .digest = "SHA256"},
    {.name = "RS384", .key_kinds = {"RSA"}, .digest = "SHA384"},
    {.name = "RS512", .key_kinds = {"RSA"}, .digest = "SHA512"},
    {.name = "PS256", .key_kinds = {"RSA"}, .digest = "SHA256", .is_pss = true},
    {.name = "PS384", .key_kinds = {"RSA"}, .digest = "SHA384", .is_pss = true},
    {.name = "PS512", .key_kinds = {"RSA"}, .digest = "SHA512", .is_pss = true},
    {.name = "ES256", .key_kinds = {"EC"}, .digest = "SHA256", .ecdsa_type = "ecdsa-p256"},
    {.name = "ES384", .key_kinds = {"EC"}, .digest = "SHA384", .ecdsa_type = "ecdsa-p384"},
    {.name = "ES512", .key_kinds = {"EC"}, .digest = "SHA512", .ecdsa_type = "ecdsa-p521"},
    {.name = "EdDSA", .key_kinds = {"ED25519", "ED448"}},
    {.name = "Ed25519", .key_kinds = {"ED25519"}},
    {.name = "Ed448", .key_kinds = {"ED448"}},
};

static KM_RESULT refuse(const char *why) {
    return km_fail(KM_UNAUTHENTICATED, "the JWT %s", why);
}

static bool decode(km_span part, km_arena *arena, km_span *out) {
    KM_AUTO(km_buffer) bytes = {0};
    if (km_base64_decode(part, KM_BASE64_URL, "token", &bytes).code != KM_OK || bytes.len == 0)
        return false;
    *out = km_arena_copy(arena, km_buffer_span(&bytes));
    return true;
}

static KM_RESULT malformed(void) {
    return refuse("is not a signed JWT; check that it was copied whole");
}

static KM_RESULT decode_object(km_span part, km_arena *arena, const km_json **out) {
    km_span text = {0};
    if (!decode(part, arena, &text) || km_json_parse(text, "token", arena, out).code != KM_OK ||
        !km_json_is(*out, KM_JSON_OBJECT))
        return malformed();
    // Such a subject would read as another one, and get its principal.
    if (km_json_has_unfinished_pair(text))
        return refuse("has half of a \\u surrogate pair, which is no character");
    return KM_SUCCESS;
}

km_status km_jwt_parse(km_span text, km_arena *arena, km_jwt *out) {
    if (text.len > KM_MAX_JWT_BYTES)
        return km_fail(KM_UNAUTHENTICATED, "the JWT is over the limit of %d bytes", KM_MAX_JWT_BYTES);
    text = km_span_trim(text);

    // A JWT is a header, claims and a signature, with dots between them.
    km_span rest = text;
    km_span head = km_span_split(&rest, '.');
    km_span body = km_span_split(&rest, '.');
    const km_json *header = NULL;
    km_jwt jwt = {0};
    KM_TRY(decode_object(head, arena, &header));
    KM_TRY(decode_object(body, arena, &jwt.claims));
    if (!decode(rest, arena, &jwt.signature))
        return malformed();
    jwt.key_id = km_json_string(km_json_get(header, "kid"));
    jwt.signed_text = (km_span){text.data, head.len + 1 + body.len};

    for (size_t i = 0; i < KM_COUNT(algorithms); i++)
        if (km_span_is(km_json_string(km_json_get(header, "alg")), algorithms[i].name))
            jwt.algorithm = &algorithms[i];
    if (!jwt.algorithm || km_json_get(header, "crit"))
        return refuse("is not signed with plain RS256, PS256, ES256, their 384- and 512-bit forms, or EdDSA");
    *out = jwt;
    return KM_SUCCESS;
}

km_status km_jwt_check_issuer(const km_jwt *jwt, const char *issuer) {
    km_span named = km_json_string(km_json_get(jwt->claims, "iss"));
    if (!km_span_is(named, issuer))
        return km_fail(KM_UNAUTHENTICATED, "the JWT is from another issuer, '%.*s'", KM_SHOW(named));
    return KM_SUCCESS;
}

static bool suits(const km_issuer_key *key, const algorithm *how) {
    if (EVP_PKEY_is_a(key->key, "RSA") && *key->algorithm && strcmp(key->algorithm, how->name) != 0)
        return false;
    for (size_t i = 0; i < KM_COUNT(how->key_kinds) && how->key_kinds[i]; i++)
        if (EVP_PKEY_is_a(key->key, how->key_kinds[i]))
            return true;
    return false;
}

// RFC 7518, 3.5: the salt is as long as the digest.
static bool use_pss(EVP_PKEY_CTX *context) {
    return EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_PSS_PADDING) == 1 &&
           EVP_PKEY_CTX_set_rsa_pss_saltlen(context, RSA_PSS_SALTLEN_DIGEST) == 1;
}

static bool signed_by(const km_jwt *jwt, EVP_PKEY *key) {
    const algorithm *how = jwt->algorithm;
    km_span signature = jwt->signature;
    KM_AUTO(km_buffer) der = {0};
    if (how->ecdsa_type) {
        const km_key_type *type = km_key_type_of(key);
        if (!type || strcmp(type->name, how->ecdsa_type) != 0)
            return false;
        if (km_ecdsa_fixed_to_der(type, signature, &der).code != KM_OK)
            return false;
        signature = km_buffer_span(&der);
    }

    KM_OPENSSL(EVP_MD_CTX) context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *settings = NULL;
    bool valid =
        context && EVP_DigestVerifyInit_ex(context, &settings, how->digest, NULL, NULL, key, NULL) == 1 &&
        (!how->is_pss || use_pss(settings)) &&
        EVP_DigestVerify(context, signature.data, signature.len, jwt->signed_text.data, jwt->signed_text.len) == 1;
    ERR_clear_error();
    return valid;
}

bool km_jwt_key_is_known(const km_jwt *jwt, const km_issuer_keys *keys) {
    for (size_t i = 0; i < keys->count; i++)
        if (jwt->key_id.len > 0 && km_span_is(jwt->key_id, keys->keys[i].id))
            return true;
    return false;
}

// An id only saves work. Keys in PEM have none, so a token whose id is not known is tried against them all.
km_status km_jwt_check_signature(const km_jwt *jwt, const km_issuer_keys *keys) {
    bool is_known = km_jwt_key_is_known(jwt, keys);
    for (const km_issuer_key *key = keys->keys; key < keys->keys + keys->count; key++)
        if ((!is_known || km_span_is(jwt->key_id, key->id)) && suits(key, jwt->algorithm) && signed_by(jwt, key->key))
            return KM_SUCCESS;
    return refuse("is not signed by any of the issuer's keys");
}

// RFC 7519 allows fractions of a second.
static bool read_time(const km_json *claim, double *out) {
    if (!km_json_is(claim, KM_JSON_NUMBER))
        return false;
    *out = strtod((const char *)claim->text.data, NULL);
    return isfinite(*out);
}

// A fresh token must work although its issuer's clock is ahead. Expiry gets no such allowance.
static bool has_begun(const km_json *claim, int64_t now) {
    double time = 0;
    return !claim || (read_time(claim, &time) && time <= (double)(now + KM_JWT_CLOCK_SKEW_SECONDS));
}

km_status km_jwt_check_times(const km_jwt *jwt, int64_t now) {
    double expires = 0;
    if (!read_time(km_json_get(jwt->claims, "exp"), &expires))
        return refuse("has no expiry; on Kubernetes use a projected token, or 'kubectl create token'");
    if ((double)now >= expires)
        return refuse("has expired");
    if (!has_begun(km_json_get(jwt->claims, "nbf"), now) || !has_begun(km_json_get(jwt->claims, "iat"), now))
        return refuse("is not valid yet; check the clocks");
    return KM_SUCCESS;
}

km_status km_jwt_check_audience(const km_jwt *jwt, const char *audience) {
    const km_json *audiences = km_json_get(jwt->claims, "aud");
    bool found = km_span_is(km_json_string(audiences), audience);
    if (km_json_is(audiences, KM_JSON_ARRAY)) {
        KM_JSON_EACH(each, audiences) {
            found = found || km_span_is(km_json_string(each), audience);
        }
    }
    if (!found)
        return km_fail(KM_UNAUTHENTICATED, "the JWT is not for the audience '%.128s'", audience);
    return KM_SUCCESS;
}
