// C_GenerateKey and C_GenerateKeyPair.
#include "client/pkcs11/objects/der_parts.h"
#include "client/pkcs11/objects/draft.h"
#include "client/pkcs11/objects/storing.h"
#include "client/pkcs11/operations/mechanisms.h"

static KM_CK_RESULT begin_generated(km_ck_call *call, km_ck_template template, CK_OBJECT_CLASS object_class,
                                    CK_KEY_TYPE key_type, km_ck_object *draft) {
    static const CK_ATTRIBUTE_TYPE generated[] = {CKA_VALUE, CKA_MODULUS, CKA_PRIVATE_EXPONENT, CKA_EC_POINT};
    KM_CK_TRY(km_ck_draft_begin(call, template, object_class, key_type, draft));
    for (size_t i = 0; i < KM_COUNT(generated); i++)
        if (km_ck_template_has(template, generated[i]))
            return km_ck_fail(call, CKR_TEMPLATE_INCONSISTENT, "the template of a key to generate has its value");
    draft->generated = true;
    return CKR_OK;
}

CK_RV C_GenerateKey(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_ATTRIBUTE *attributes, CK_ULONG count,
                    CK_OBJECT_HANDLE *key) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    km_ck_parameters parameters;
    km_ck_template template;
    if (!key)
        return CKR_ARGUMENTS_BAD;
    KM_CK_TRY(km_ck_parameters_read(&call, mechanism, CKF_GENERATE, &parameters));
    KM_CK_TRY(km_ck_template_take(attributes, count, &template));

    km_ck_object draft;
    CK_KEY_TYPE key_type = parameters.mechanism->key_type;
    CK_ULONG value_bytes = 0;
    KM_CK_TRY(begin_generated(&call, template, CKO_SECRET_KEY, key_type, &draft));
    KM_CK_TRY(km_ck_template_need_number(&call, template, CKA_VALUE_LEN, &value_bytes));
    KM_CK_TRY(km_ck_draft_set_kind(&call, &draft, km_ck_key_kind_of_secret(key_type, value_bytes), CKR_KEY_SIZE_RANGE));
    draft.secret_bytes = value_bytes;
    return km_ck_object_add(&call, &draft, (km_span){0}, key);
}

// ---- Pairs

typedef struct {
    km_ck_template public_template, private_template;
    km_ck_object public_half, private_half;
} new_pair;

static KM_CK_RESULT choose_rsa(const km_ck_call *call, new_pair *pair) {
    static const uint8_t usual_exponent[] = {1, 0, 1};
    CK_ULONG bits = 0;
    KM_CK_TRY(km_ck_template_need_number(call, pair->public_template, CKA_MODULUS_BITS, &bits));
    km_span exponent = km_ck_template_bytes(pair->public_template, CKA_PUBLIC_EXPONENT);
    if (exponent.len > 0 && !km_span_equal(km_ck_number_trim(exponent), KM_SPAN(usual_exponent)))
        return km_ck_fail(call, CKR_ATTRIBUTE_VALUE_INVALID, "the public exponent of a new key is always 65537");
    return km_ck_draft_set_kind(call, &pair->private_half, km_ck_key_kind_of_rsa(bits), CKR_KEY_SIZE_RANGE);
}

static KM_CK_RESULT choose_curve(const km_ck_call *call, CK_KEY_TYPE key_type, new_pair *pair) {
    km_span curve = {0};
    KM_CK_TRY(km_ck_template_need_bytes(call, pair->public_template, CKA_EC_PARAMS, &curve));
    const km_ck_key_kind *kind =
        km_ck_key_kind_of_curve(key_type, curve, km_ck_template_agrees(pair->private_template));
    return km_ck_draft_set_kind(call, &pair->private_half, kind, CKR_CURVE_NOT_SUPPORTED);
}

// One key holds both halves, so they cannot differ in everything.
static KM_CK_RESULT join_halves(const km_ck_call *call, km_ck_object *public_half, km_ck_object *private_half) {
    public_half->kind = private_half->kind;
    public_half->type = private_half->type;
    if (!public_half->on_token)
        return CKR_OK;
    if (!private_half->on_token)
        return km_ck_fail(call, CKR_TEMPLATE_INCONSISTENT, "a session key cannot have its public half on the token");

    if (private_half->id.len == 0)
        private_half->id = public_half->id;
    if (public_half->id.len > 0 && !km_span_equal(public_half->id, private_half->id))
        return km_ck_fail(call, CKR_TEMPLATE_INCONSISTENT, "the halves of a pair cannot have different IDs");
    if (private_half->label.len == 0)
        private_half->label = public_half->label;
    if (private_half->subject.len == 0)
        private_half->subject = public_half->subject;
    return CKR_OK;
}

static KM_CK_RESULT draft_pair(km_ck_call *call, CK_KEY_TYPE key_type, new_pair *pair) {
    KM_CK_TRY(begin_generated(call, pair->public_template, CKO_PUBLIC_KEY, key_type, &pair->public_half));
    KM_CK_TRY(begin_generated(call, pair->private_template, CKO_PRIVATE_KEY, key_type, &pair->private_half));
    KM_CK_TRY(key_type == CKK_RSA ? choose_rsa(call, pair) : choose_curve(call, key_type, pair));
    return join_halves(call, &pair->public_half, &pair->private_half);
}

CK_RV C_GenerateKeyPair(CK_SESSION_HANDLE session, CK_MECHANISM *mechanism, CK_ATTRIBUTE *public_attributes,
                        CK_ULONG public_count, CK_ATTRIBUTE *private_attributes, CK_ULONG private_count,
                        CK_OBJECT_HANDLE *public_key, CK_OBJECT_HANDLE *private_key) {
    KM_CK_BEGIN_IN_SESSION(call, session);
    km_ck_parameters parameters;
    new_pair pair;
    if (!public_key || !private_key)
        return CKR_ARGUMENTS_BAD;
    // GnuTLS 3.7 names the signing mechanism when it wants an Ed25519 key.
    bool is_eddsa = mechanism && mechanism->mechanism == CKM_EDDSA;
    KM_CK_TRY(km_ck_parameters_read(&call, mechanism, is_eddsa ? CKF_SIGN : CKF_GENERATE_KEY_PAIR, &parameters));
    KM_CK_TRY(km_ck_template_take(public_attributes, public_count, &pair.public_template));
    KM_CK_TRY(km_ck_template_take(private_attributes, private_count, &pair.private_template));
    KM_CK_TRY(draft_pair(&call, parameters.mechanism->key_type, &pair));

    const km_ck_new_key key = {.object = &pair.private_half,
                               .public_half = pair.public_half.on_token ? &pair.public_half : NULL};
    km_ck_object private_half, public_half = pair.public_half;
    KM_CK_TRY(km_ck_store(&call, &key, &private_half, &public_half));
    public_half.value = private_half.value;
    KM_CK_TRY(km_ck_object_add_stored(&call, &private_half, private_key));
    return km_ck_object_add_stored(&call, &public_half, public_key);
}
