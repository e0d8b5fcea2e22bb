#include "coordinator/control/access/service_account.h"

#include <openssl/err.h>

#include "common/crypto/ecdsa_signature.h"
#include "common/crypto/key_der.h"

// A fresh token must work although its issuer's clock is ahead. Expiry gets no such allowance.
enum { CLOCK_SKEW_SECONDS = 60, MAX_PART_BYTES = 253 };
#define SUBJECT_PREFIX "system:serviceaccount:"

// Each algorithm fixes the kind of key, so that a token cannot choose how a key is used.
typedef struct {
    const char *name, *digest;
    const char *ecdsa_type; // NULL for RSA.
} algorithm;

static const algorithm algorithms[] = {
    {.name = "RS256", .digest = "SHA256"},
    {.name = "ES256", .digest = "SHA256", .ecdsa_type = "ecdsa-p256"},
    {.name = "ES384", .digest = "SHA384", .ecdsa_type = "ecdsa-p384"},
    {.name = "ES512", .digest = "SHA512", .ecdsa_type = "ecdsa-p521"},
};

static KM_RESULT refuse(const char *why) {
    return km_fail(KM_UNAUTHENTICATED, "the service-account token %s", why);
}

static const km_json *decode_object(km_span part, km_arena *arena) {
    KM_AUTO(km_buffer) text = {0};
    const km_json *object = NULL;
    bool read = km_base64_decode(part, KM_BASE64_URL, "token", &text).code == KM_OK &&
                km_json_parse(km_buffer_span(&text), "token", arena, &object).code == KM_OK;
    return read && km_json_is(object, KM_JSON_OBJECT) ? object : NULL;
}

static bool signed_by(EVP_PKEY *key, const algorithm *how, km_span message, km_span signature) {
    KM_AUTO(km_buffer) der = {0};
    if (how->ecdsa_type) {
        const km_key_type *type = km_key_type_of(key);
        if (!type || strcmp(type->name, how->ecdsa_type) != 0)
            return false;
        if (km_ecdsa_fixed_to_der(type, signature, &der).code != KM_OK)
            return false;
        signature = km_buffer_span(&der);
    } else if (!EVP_PKEY_is_a(key, "RSA")) {
        return false;
    }

    KM_OPENSSL(EVP_MD_CTX) context = EVP_MD_CTX_new();
    bool valid = context && EVP_DigestVerifyInit_ex(context, NULL, how->digest, NULL, NULL, key, NULL) == 1 &&
                 EVP_DigestVerify(context, signature.data, signature.len, message.data, message.len) == 1;
    ERR_clear_error();
    return valid;
}

static KM_RESULT check_signature(const km_json *header, km_span message, km_span encoded, const km_issuer_keys *keys) {
    const algorithm *how = NULL;
    for (size_t i = 0; i < KM_COUNT(algorithms); i++)
        if (km_span_is(km_json_string(km_json_get(header, "alg")), algorithms[i].name))
            how = &algorithms[i];
    if (!how || km_json_get(header, "crit"))
        return refuse("is not signed with plain RS256, ES256, ES384 or ES512");

    KM_AUTO(km_buffer) signature = {0};
    if (km_base64_decode(encoded, KM_BASE64_URL, "signature", &signature).code == KM_OK)
        for (size_t i = 0; i < keys->count; i++)
            if (signed_by(keys->keys[i], how, message, km_buffer_span(&signature)))
                return KM_SUCCESS;
    return refuse("is not signed by any of the issuer's keys");
}

static KM_RESULT check_times(const km_json *claims, int64_t now) {
    int64_t expires = 0, starts = 0;
    const km_json *not_before = km_json_get(claims, "nbf");
    if (!km_json_to_i64(km_json_get(claims, "exp"), &expires))
        return refuse("has no expiry; use a projected token, or 'kubectl create token'");
    if (now >= expires)
        return refuse("has expired");
    if (not_before && (!km_json_to_i64(not_before, &starts) || starts > now + CLOCK_SKEW_SECONDS))
        return refuse("is not valid yet; check the clocks");
    return KM_SUCCESS;
}

static bool is_kubernetes_name(km_span name) {
    for (size_t i = 0; i < name.len; i++)
        if (!name.data[i] || !strchr("abcdefghijklmnopqrstuvwxyz0123456789-.", name.data[i]))
            return false;
    return name.len > 0 && name.len <= MAX_PART_BYTES;
}

static KM_RESULT read_subject(km_span subject, km_arena *arena, const char **out) {
    km_span name = km_span_from(subject, strlen(SUBJECT_PREFIX));
    km_span namespace = km_span_split(&name, ':');
    if (!km_span_starts_with(subject, SUBJECT_PREFIX) || !is_kubernetes_name(namespace) || !is_kubernetes_name(name))
        return refuse("has a subject that is no service account");
    *out = km_arena_printf(arena, "%s/%s", km_arena_text(arena, namespace), km_arena_text(arena, name));
    return KM_SUCCESS;
}

km_status km_service_account_verify(km_span jwt, const km_issuer_keys *keys, const char *issuer, int64_t now,
                                    km_arena *arena, km_service_account *out) {
    if (jwt.len > KM_MAX_JWT_BYTES)
        return km_fail(KM_UNAUTHENTICATED, "the service-account token is over the limit of %d bytes", KM_MAX_JWT_BYTES);
    jwt = km_span_trim(jwt);

    // A JWT is a header, claims and a signature, with dots between them.
    km_span signature = jwt;
    km_span head = km_span_split(&signature, '.');
    km_span body = km_span_split(&signature, '.');
    const km_json *header = decode_object(head, arena);
    if (!header || signature.len == 0)
        return refuse("is not a signed JWT; check that it was copied whole");
    KM_TRY(check_signature(header, (km_span){jwt.data, head.len + 1 + body.len}, signature, keys));

    const km_json *claims = decode_object(body, arena);
    km_span named_issuer = km_json_string(km_json_get(claims, "iss"));
    if (!km_span_is(named_issuer, issuer))
        return km_fail(KM_UNAUTHENTICATED, "the service-account token is from another issuer, '%.*s'",
                       KM_SHOW(named_issuer));
    KM_TRY(check_times(claims, now));
    KM_TRY(read_subject(km_json_string(km_json_get(claims, "sub")), arena, &out->name));
    out->audiences = km_json_get(claims, "aud");
    return KM_SUCCESS;
}

bool km_service_account_is_for(const km_service_account *account, const char *audience) {
    if (!km_json_is(account->audiences, KM_JSON_ARRAY))
        return km_span_is(km_json_string(account->audiences), audience);
    KM_JSON_EACH(each, account->audiences) {
        if (km_span_is(km_json_string(each), audience))
            return true;
    }
    return false;
}
