#include "worker/drivers/cryptech/reply.h"

#include "worker/drivers/cryptech/xdr.h"

typedef enum { NOTHING, NUMBER, BYTES, UUID, UUID_LIST, ATTRIBUTE_LIST } result;

static const struct {
    const char *name;
    result results[2];
} functions[KM_CARD_FUNCTIONS] = {
    [KM_CARD_GET_VERSION] = {.name = "get_version", .results = {NUMBER}},
    [KM_CARD_GET_RANDOM] = {.name = "get_random", .results = {BYTES}},
    [KM_CARD_LOGIN] = {.name = "login", .results = {NOTHING}},
    [KM_CARD_LOGOUT] = {.name = "logout", .results = {NOTHING}},
    [KM_CARD_LOGOUT_ALL] = {.name = "logout_all", .results = {NOTHING}},
    [KM_CARD_IS_LOGGED_IN] = {.name = "is_logged_in", .results = {NOTHING}},
    [KM_CARD_LOAD] = {.name = "pkey_load", .results = {NUMBER, UUID}},
    [KM_CARD_OPEN] = {.name = "pkey_open", .results = {NUMBER}},
    [KM_CARD_GENERATE_RSA] = {.name = "pkey_generate_rsa", .results = {NUMBER, UUID}},
    [KM_CARD_GENERATE_EC] = {.name = "pkey_generate_ec", .results = {NUMBER, UUID}},
    [KM_CARD_CLOSE] = {.name = "pkey_close", .results = {NOTHING}},
    [KM_CARD_DELETE] = {.name = "pkey_delete", .results = {NOTHING}},
    [KM_CARD_GET_PUBLIC_KEY] = {.name = "pkey_get_public_key", .results = {BYTES}},
    [KM_CARD_SIGN] = {.name = "pkey_sign", .results = {BYTES}},
    [KM_CARD_VERIFY] = {.name = "pkey_verify", .results = {NOTHING}},
    [KM_CARD_MATCH] = {.name = "pkey_match", .results = {NUMBER, UUID_LIST}},
    [KM_CARD_SET_ATTRIBUTES] = {.name = "pkey_set_attributes", .results = {NOTHING}},
    [KM_CARD_GET_ATTRIBUTES] = {.name = "pkey_get_attributes", .results = {ATTRIBUTE_LIST}},
    [KM_CARD_EXPORT] = {.name = "pkey_export", .results = {BYTES, BYTES}},
    [KM_CARD_IMPORT] = {.name = "pkey_import", .results = {NUMBER, UUID}},
};

const char *km_card_function_name(uint32_t function) {
    return function < KM_COUNT(functions) ? functions[function].name : NULL;
}

static bool take_result(km_xdr *in, result kind, km_card_reply *reply) {
    if (kind == NUMBER)
        reply->number = km_xdr_number(in);
    if (kind == NUMBER || kind == NOTHING)
        return true;

    uint32_t count = kind == UUID_LIST || kind == ATTRIBUTE_LIST ? km_xdr_number(in) : 1;
    if (count > KM_COUNT(reply->items) - reply->count)
        return false;
    for (uint32_t i = 0; i < count; i++, reply->count++) {
        reply->types[reply->count] = kind == ATTRIBUTE_LIST ? km_xdr_number(in) : 0;
        reply->items[reply->count] = km_xdr_bytes(in);
        if ((kind == UUID || kind == UUID_LIST) && reply->items[reply->count].len != KM_CARD_UUID_BYTES)
            return false;
    }
    return true;
}

km_status km_card_reply_parse(km_card_function function, km_span message, km_card_reply *out) {
    if (!km_card_function_name(function))
        km_panic("the driver called a function whose reply it cannot read");

    km_xdr in = {.rest = message};
    km_card_reply reply = {0};
    bool sound = km_xdr_number(&in) == function;
    km_xdr_number(&in); // Skips the client's number.
    reply.code = km_xdr_number(&in);
    for (size_t i = 0; i < KM_COUNT(functions[0].results) && sound && reply.code == KM_CARD_OK; i++)
        sound = take_result(&in, functions[function].results[i], &reply);

    if (!sound || in.cut_short || in.rest.len > 0)
        return km_fail(KM_UNAVAILABLE, "the card answered %s with garbage (%zu bytes)", functions[function].name,
                       message.len);
    *out = reply;
    return KM_SUCCESS;
}
