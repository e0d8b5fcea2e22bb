#include "worker/drivers/cryptech/driver.h"

#include <stdlib.h>

#include "common/base/limits.h"
#include "worker/drivers/cryptech/reply.h"
#include "worker/drivers/cryptech/xdr.h"

enum {
    SESSION = 0, // The host picks it, and one is enough.
    NO_HASH = 0, // We hash on the host.
    // The room that we offer for results.
    MAX_RESULT_BYTES = 1024,
    MAX_PKCS8_BYTES = 8192,
    MAX_ATTRIBUTE_BYTES = 256,
    // Time on top of the timeout. Nobody has published how long the card looks for primes, so generating
    // an RSA key gets the longest timeout that a call can have.
    LOGIN_EXTRA_MS = 2 * KM_CARD_WRONG_PIN_DELAY_MS,
    GENERATE_RSA_EXTRA_MS = KM_MAX_TIMEOUT_MS,
};

struct km_card_client {
    km_card_port *port;
    int64_t timeout_ms;
    km_status failure; // Why it is broken.
    bool logged_in;
    km_card_function function; // Of the call that is being made.
    km_buffer request;
    km_card_reply reply;
};

static void begin(km_card_client *client, km_card_function function) {
    client->function = function;
    client->reply.code = KM_CARD_OK;
    km_buffer_append_u32(&client->request, function);
    km_buffer_append_u32(&client->request, km_card_port_client(client->port));
}

static void put(km_card_client *client, uint32_t number) {
    km_buffer_append_u32(&client->request, number);
}

static void put_bytes(km_card_client *client, km_span bytes) {
    km_xdr_put_bytes(&client->request, bytes);
}

static int64_t timeout_ms_of_call(const km_card_client *client) {
    if (client->function == KM_CARD_LOGIN)
        return client->timeout_ms + LOGIN_EXTRA_MS;
    if (client->function == KM_CARD_GENERATE_RSA)
        return client->timeout_ms + GENERATE_RSA_EXTRA_MS;
    return client->timeout_ms;
}

static KM_RESULT exchange(km_card_client *client) {
    km_span message = {0};
    KM_TRY(client->failure);
    KM_TRY(km_card_port_exchange(client->port, km_buffer_span(&client->request), timeout_ms_of_call(client), &message));
    return km_card_reply_parse(client->function, message, &client->reply);
}

// Sends what was put since begin, and leaves the results in client->reply.
static KM_RESULT call(km_card_client *client) {
    const char *name = km_card_function_name(client->function);
    bool fits = client->request.len <= KM_CARD_MAX_MESSAGE_BYTES; // The card would drop the excess without a word.
    if (fits)
        client->failure = exchange(client);
    km_buffer_truncate(&client->request, 0); // It may hold the PIN.
    if (!fits)
        return km_fail(KM_INVALID, "%s is too long for the card: the limit is %d bytes", name,
                       KM_CARD_MAX_MESSAGE_BYTES);
    KM_TRY(client->failure);
    return km_card_code_status(client->reply.code, name);
}

// For a reply that has the right shape but does not answer the question.
static KM_RESULT mismatched_reply(km_card_client *client) {
    client->failure = km_fail(KM_UNAVAILABLE, "the card answered %s with garbage: not what was asked for",
                              km_card_function_name(client->function));
    return client->failure;
}

km_status km_card_client_open(km_card_line *line, uint32_t number, int64_t timeout_ms, km_card_client **out) {
    KM_AUTO_PTR(km_card_client) client = KM_NEW(km_card_client);
    client->timeout_ms = timeout_ms;
    bool took_line = false;
    KM_TRY(km_card_port_open(line, number, &took_line, &client->port));
    if (took_line) { // As cryptech_muxd does when it starts. Nothing else frees the logins of a crashed process.
        begin(client, KM_CARD_LOGOUT_ALL);
        KM_TRY(call(client));
    }
    *out = client;
    client = NULL;
    return KM_SUCCESS;
}

void km_card_client_free(km_card_client **client) {
    km_card_client *freed = *client;
    if (!freed)
        return;
    if (freed->logged_in)
        freed->failure = km_card_logout(freed);
    km_card_port_free(&freed->port);
    km_buffer_free(&freed->request);
    free(freed);
    *client = NULL;
}

km_status km_card_get_version(km_card_client *client, uint32_t *out) {
    begin(client, KM_CARD_GET_VERSION);
    KM_TRY(call(client));
    *out = client->reply.number;
    return KM_SUCCESS;
}

km_status km_card_get_random(km_card_client *client, size_t len, km_span *out) {
    if (len > KM_CARD_MAX_RANDOM_BYTES)
        return km_fail(KM_INVALID, "the card gives at most %d random bytes a call", KM_CARD_MAX_RANDOM_BYTES);
    begin(client, KM_CARD_GET_RANDOM);
    put(client, (uint32_t)len);
    KM_TRY(call(client));
    if (client->reply.items[0].len != len)
        return mismatched_reply(client);
    *out = client->reply.items[0];
    return KM_SUCCESS;
}

km_status km_card_login(km_card_client *client, km_span pin) {
    if (pin.len < KM_CARD_MIN_PIN_BYTES || pin.len > KM_CARD_MAX_PIN_BYTES)
        return km_fail(KM_UNAUTHENTICATED, "a card's PIN has %d to %d bytes", KM_CARD_MIN_PIN_BYTES,
                       KM_CARD_MAX_PIN_BYTES);
    begin(client, KM_CARD_LOGIN);
    put(client, KM_CARD_USER_NORMAL);
    put_bytes(client, pin);
    KM_TRY(call(client));
    client->logged_in = true;
    return KM_SUCCESS;
}

km_status km_card_check_login(km_card_client *client) {
    begin(client, KM_CARD_IS_LOGGED_IN);
    put(client, KM_CARD_USER_NORMAL);
    return call(client);
}

km_status km_card_logout(km_card_client *client) {
    client->logged_in = false;
    begin(client, KM_CARD_LOGOUT);
    return call(client);
}

static KM_RESULT call_for_key(km_card_client *client, uint32_t flags, km_card_key *out) {
    put(client, flags);
    KM_TRY(call(client));
    out->handle = client->reply.number;
    memcpy(out->uuid.bytes, client->reply.items[0].data, sizeof out->uuid.bytes);
    return KM_SUCCESS;
}

km_status km_card_generate_rsa(km_card_client *client, uint32_t bits, uint32_t flags, km_card_key *out) {
    static const uint8_t exponent[] = {1, 0, 1};
    // Checked here because the card loses a handle each time that it refuses a size.
    if (bits < KM_CARD_MIN_RSA_BITS || bits > KM_CARD_MAX_RSA_BITS)
        return km_fail(KM_INVALID, "the card makes RSA keys of %d to %d bits", KM_CARD_MIN_RSA_BITS,
                       KM_CARD_MAX_RSA_BITS);
    begin(client, KM_CARD_GENERATE_RSA);
    put(client, SESSION);
    put(client, bits);
    put_bytes(client, KM_SPAN(exponent));
    return call_for_key(client, flags, out);
}

km_status km_card_generate_ec(km_card_client *client, uint32_t curve, uint32_t flags, km_card_key *out) {
    begin(client, KM_CARD_GENERATE_EC);
    put(client, SESSION);
    put(client, curve);
    return call_for_key(client, flags, out);
}

km_status km_card_load(km_card_client *client, km_span der, uint32_t flags, km_card_key *out) {
    begin(client, KM_CARD_LOAD);
    put(client, SESSION);
    put_bytes(client, der);
    return call_for_key(client, flags, out);
}

km_status km_card_open(km_card_client *client, const km_card_uuid *uuid, km_card_key *out) {
    begin(client, KM_CARD_OPEN);
    put(client, SESSION);
    put_bytes(client, KM_SPAN(uuid->bytes));
    KM_TRY(call(client));
    *out = (km_card_key){.handle = client->reply.number, .uuid = *uuid};
    return KM_SUCCESS;
}

km_status km_card_import(km_card_client *client, uint32_t transport_handle, const km_card_export *wrapped,
                         uint32_t flags, km_card_key *out) {
    begin(client, KM_CARD_IMPORT);
    put(client, SESSION);
    put(client, transport_handle);
    put_bytes(client, wrapped->pkcs8);
    put_bytes(client, wrapped->kek);
    return call_for_key(client, flags, out);
}

km_status km_card_close(km_card_client *client, uint32_t handle) {
    begin(client, KM_CARD_CLOSE);
    put(client, handle);
    return call(client);
}

km_status km_card_delete(km_card_client *client, uint32_t handle) {
    begin(client, KM_CARD_DELETE);
    put(client, handle);
    return call(client);
}

km_status km_card_get_public_key(km_card_client *client, uint32_t handle, km_span *der) {
    begin(client, KM_CARD_GET_PUBLIC_KEY);
    put(client, handle);
    put(client, MAX_RESULT_BYTES);
    KM_TRY(call(client));
    *der = client->reply.items[0];
    return KM_SUCCESS;
}

km_status km_card_sign(km_card_client *client, uint32_t handle, km_span input, km_span *signature) {
    begin(client, KM_CARD_SIGN);
    put(client, handle);
    put(client, NO_HASH);
    put_bytes(client, input);
    put(client, MAX_RESULT_BYTES);
    KM_TRY(call(client));
    *signature = client->reply.items[0];
    return KM_SUCCESS;
}

km_status km_card_verify(km_card_client *client, uint32_t handle, km_span input, km_span signature, bool *valid) {
    begin(client, KM_CARD_VERIFY);
    put(client, handle);
    put(client, NO_HASH);
    put_bytes(client, input);
    put_bytes(client, signature);
    km_status status = call(client);
    if (client->reply.code != KM_CARD_INVALID_SIGNATURE)
        KM_TRY(status);
    *valid = status.code == KM_OK;
    return KM_SUCCESS;
}

km_status km_card_export_key(km_card_client *client, uint32_t handle, uint32_t transport_handle, km_card_export *out) {
    begin(client, KM_CARD_EXPORT);
    put(client, handle);
    put(client, transport_handle);
    put(client, MAX_PKCS8_BYTES);
    put(client, MAX_RESULT_BYTES);
    KM_TRY(call(client));
    *out = (km_card_export){.pkcs8 = client->reply.items[0], .kek = client->reply.items[1]};
    return KM_SUCCESS;
}

static void put_attributes(km_card_client *client, const km_card_attribute *attributes, size_t count) {
    put(client, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        put(client, attributes[i].type);
        put_bytes(client, attributes[i].value);
    }
}

km_status km_card_set_attributes(km_card_client *client, uint32_t handle, const km_card_attribute *attributes,
                                 size_t count) {
    begin(client, KM_CARD_SET_ATTRIBUTES);
    put(client, handle);
    put_attributes(client, attributes, count);
    return call(client);
}

km_status km_card_get_attributes(km_card_client *client, uint32_t handle, km_card_attribute *attributes, size_t count) {
    begin(client, KM_CARD_GET_ATTRIBUTES);
    put(client, handle);
    put(client, (uint32_t)count);
    for (size_t i = 0; i < count; i++)
        put(client, attributes[i].type);
    put(client, MAX_ATTRIBUTE_BYTES);
    KM_TRY(call(client));

    if (client->reply.count != count)
        return mismatched_reply(client);
    for (size_t i = 0; i < count; i++) {
        if (client->reply.types[i] != attributes[i].type)
            return mismatched_reply(client);
        attributes[i].value = client->reply.items[i];
    }
    return KM_SUCCESS;
}

km_status km_card_match(km_card_client *client, km_card_search *search, km_card_uuid *uuids, size_t *count) {
    begin(client, KM_CARD_MATCH);
    put(client, SESSION);
    put(client, 0); // Any type,
    put(client, 0); // on any curve.
    put(client, search->mask);
    put(client, search->flags);
    size_t attribute_count = search->attribute.value.len > 0 ? 1 : 0;
    put_attributes(client, &search->attribute, attribute_count);
    put(client, search->state);
    put(client, search->page_size);
    put_bytes(client, KM_SPAN(search->previous.bytes));
    KM_TRY(call(client));

    const km_card_reply *reply = &client->reply;
    if (reply->count > search->page_size)
        return mismatched_reply(client);
    for (size_t i = 0; i < reply->count; i++) {
        memcpy(uuids[i].bytes, reply->items[i].data, sizeof uuids[i].bytes);
        search->previous = uuids[i];
    }
    search->state = reply->number;
    search->done = reply->count < search->page_size;
    *count = reply->count;
    return KM_SUCCESS;
}
