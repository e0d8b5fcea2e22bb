#include "client/kmsctl/formats/jwt_claims.h"

#include "common/base/utf8.h"

// claims->count if there is none.
static size_t place_of(const km_jwt_claims *claims, km_span name) {
    size_t place = 0;
    while (place < claims->count && !km_span_equal(claims->items[place].name, name))
        place++;
    return place;
}

bool km_jwt_claims_has(const km_jwt_claims *claims, const char *name) {
    return place_of(claims, km_span_of(name)) < claims->count;
}

km_status km_jwt_claims_set(km_jwt_claims *claims, km_span name, km_span json) {
    size_t place = place_of(claims, name);
    if (place == KM_MAX_CLAIMS)
        return km_fail(KM_INVALID, "a token has at most %d claims", KM_MAX_CLAIMS);
    claims->items[place] = (km_jwt_claim){name, km_arena_copy(claims->arena, json)};
    claims->count = KM_MAX(claims->count, place + 1);
    return KM_SUCCESS;
}

// Writing would replace bad bytes, and the token would then say something else than the file did.
static KM_RESULT check_utf8(km_span text) {
    return km_utf8_valid(text) ? KM_SUCCESS : km_fail(KM_INVALID, "the claims are not UTF-8; save them as UTF-8");
}

// NOLINTNEXTLINE(misc-no-recursion): KM_JSON_MAX_DEPTH bounds it.
static KM_RESULT write_value(const km_json *value, km_buffer *out) {
    if (value->kind == KM_JSON_STRING) {
        km_json_quote(out, value->text);
        return check_utf8(value->text);
    }
    if (value->kind != KM_JSON_ARRAY && value->kind != KM_JSON_OBJECT) {
        km_buffer_append(out, value->kind == KM_JSON_NULL ? km_span_of("null") : value->text);
        return KM_SUCCESS;
    }

    bool is_object = value->kind == KM_JSON_OBJECT;
    km_buffer_append_byte(out, is_object ? '{' : '[');
    KM_JSON_EACH(item, value) {
        if (item != value->first)
            km_buffer_append_byte(out, ',');
        if (is_object) {
            KM_TRY(check_utf8(item->name));
            km_json_quote(out, item->name);
            km_buffer_append_byte(out, ':');
        }
        KM_TRY(write_value(item, out));
    }
    km_buffer_append_byte(out, is_object ? '}' : ']');
    return KM_SUCCESS;
}

static KM_RESULT check_registered_claim(const km_json *claim) {
    km_span name = claim->name;
    bool is_time = km_span_is(name, "exp") || km_span_is(name, "nbf") || km_span_is(name, "iat");
    if (is_time && claim->kind != KM_JSON_NUMBER)
        return km_fail(KM_INVALID, "the claim '%.*s' must be a number, in Unix seconds", KM_SHOW(name));
    bool is_text = km_span_is(name, "iss") || km_span_is(name, "sub") || km_span_is(name, "jti");
    if (is_text && claim->kind != KM_JSON_STRING)
        return km_fail(KM_INVALID, "the claim '%.*s' must be a string", KM_SHOW(name));
    if (!km_span_is(name, "aud") || claim->kind == KM_JSON_STRING)
        return KM_SUCCESS;

    bool is_list_of_strings = claim->kind == KM_JSON_ARRAY;
    KM_JSON_EACH(audience, claim)
    is_list_of_strings &= audience->kind == KM_JSON_STRING;
    return is_list_of_strings ? KM_SUCCESS : km_fail(KM_INVALID, "the claim 'aud' must be a string or a list of them");
}

km_status km_jwt_claims_parse(km_span text, km_jwt_claims *claims) {
    const km_json *object = NULL;
    KM_TRY(km_json_parse(text, "file of claims", claims->arena, &object));
    if (object->kind != KM_JSON_OBJECT)
        return km_fail(KM_INVALID, "the claims must be one JSON object");

    KM_JSON_EACH(claim, object) {
        KM_TRY(check_utf8(claim->name));
        if (place_of(claims, claim->name) < claims->count)
            return km_fail(KM_INVALID, "the claim '%.*s' is given twice", KM_SHOW(claim->name));
        KM_TRY(check_registered_claim(claim));
        KM_AUTO(km_buffer) json = {0};
        KM_TRY(write_value(claim, &json));
        KM_TRY(km_jwt_claims_set(claims, claim->name, km_buffer_span(&json)));
    }
    return KM_SUCCESS;
}

void km_jwt_claims_write(const km_jwt_claims *claims, km_buffer *out) {
    km_buffer_append_byte(out, '{');
    for (size_t i = 0; i < claims->count; i++) {
        if (i > 0)
            km_buffer_append_byte(out, ',');
        km_json_quote(out, claims->items[i].name);
        km_buffer_append_byte(out, ':');
        km_buffer_append(out, claims->items[i].json);
    }
    km_buffer_append_byte(out, '}');
}
