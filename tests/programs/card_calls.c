// Makes calls through the Cryptech driver for a test: `card_calls socket|serial PATH CLIENT TIMEOUT_MS`.
// Each line of input is a call and its arguments, numbers in decimal and bytes in hex. Each line of output is "ok" and
// the results, or the code and message of a failure.
#include <stdio.h>
#include <stdlib.h>

#include "common/base/arena.h"
#include "common/formats/encoding.h"
#include "worker/drivers/cryptech/driver.h"
#include "worker/drivers/cryptech/reply.h"

enum { MAX_ARGUMENTS = 16 };

typedef struct {
    km_card_client *client;
    uint32_t numbers[MAX_ARGUMENTS]; // Each argument, read both ways.
    km_span bytes[MAX_ARGUMENTS];
    size_t count;
    km_buffer out;
} call;

static void show_bytes(call *c, km_span bytes) {
    km_buffer_append_byte(&c->out, ' ');
    km_hex_encode(bytes, &c->out);
}

static km_card_uuid uuid_of(km_span bytes) {
    km_card_uuid uuid = {0};
    if (bytes.len == sizeof uuid.bytes)
        memcpy(uuid.bytes, bytes.data, bytes.len);
    return uuid;
}

static KM_RESULT make_key(call *c, km_span name) {
    km_card_key key;
    km_card_uuid uuid = uuid_of(c->bytes[0]);
    if (km_span_is(name, "pkey_generate_rsa"))
        KM_TRY(km_card_generate_rsa(c->client, c->numbers[0], c->numbers[1], &key));
    else if (km_span_is(name, "pkey_generate_ec"))
        KM_TRY(km_card_generate_ec(c->client, c->numbers[0], c->numbers[1], &key));
    else if (km_span_is(name, "pkey_load"))
        KM_TRY(km_card_load(c->client, c->bytes[0], c->numbers[1], &key));
    else if (km_span_is(name, "pkey_open"))
        KM_TRY(km_card_open(c->client, &uuid, &key));
    else if (km_span_is(name, "pkey_import"))
        KM_TRY(
            km_card_import(c->client, c->numbers[0], &(km_card_export){c->bytes[1], c->bytes[2]}, c->numbers[3], &key));
    else
        return km_fail(KM_UNKNOWN, "no such call");
    km_buffer_printf(&c->out, " %u", key.handle);
    show_bytes(c, KM_SPAN(key.uuid.bytes));
    return KM_SUCCESS;
}

static KM_RESULT match(call *c) {
    km_card_search search = {.mask = c->numbers[0],
                             .flags = c->numbers[1],
                             .state = c->numbers[2],
                             .page_size = KM_MIN(c->numbers[3], (uint32_t)KM_CARD_MAX_REPLY_ITEMS),
                             .previous = uuid_of(c->bytes[4]),
                             .attribute = {c->numbers[5], c->bytes[6]}};
    km_card_uuid page[KM_CARD_MAX_REPLY_ITEMS];
    size_t count = 0;
    KM_TRY(km_card_match(c->client, &search, page, &count));
    km_buffer_printf(&c->out, " %u", search.state);
    for (size_t i = 0; i < count; i++)
        show_bytes(c, KM_SPAN(page[i].bytes));
    return KM_SUCCESS;
}

static KM_RESULT use_attributes(call *c, bool setting) {
    km_card_attribute attributes[MAX_ARGUMENTS];
    size_t count = 0;
    for (size_t i = 1; i + setting < c->count; i += 1 + setting)
        attributes[count++] = (km_card_attribute){c->numbers[i], c->bytes[i + setting]};
    if (setting)
        return km_card_set_attributes(c->client, c->numbers[0], attributes, count);
    KM_TRY(km_card_get_attributes(c->client, c->numbers[0], attributes, count));
    for (size_t i = 0; i < count; i++)
        show_bytes(c, attributes[i].value);
    return KM_SUCCESS;
}

// Results are shown whatever the status, and dropped by the caller if it is a failure.
static KM_RESULT run(call *c, km_span name) {
    km_card_export results = {0};
    uint32_t version = 0;
    bool valid = false;
    km_status status;
    if (km_span_is(name, "get_version")) {
        status = km_card_get_version(c->client, &version);
        km_buffer_printf(&c->out, " %u", version);
    } else if (km_span_is(name, "pkey_verify")) {
        status = km_card_verify(c->client, c->numbers[0], c->bytes[1], c->bytes[2], &valid);
        km_buffer_printf(&c->out, " %d", valid);
    } else if (km_span_is(name, "get_random")) {
        status = km_card_get_random(c->client, c->numbers[0], &results.pkcs8);
    } else if (km_span_is(name, "login")) {
        status = km_card_login(c->client, c->bytes[0]);
    } else if (km_span_is(name, "is_logged_in")) {
        status = km_card_check_login(c->client);
    } else if (km_span_is(name, "logout")) {
        status = km_card_logout(c->client);
    } else if (km_span_is(name, "pkey_close")) {
        status = km_card_close(c->client, c->numbers[0]);
    } else if (km_span_is(name, "pkey_delete")) {
        status = km_card_delete(c->client, c->numbers[0]);
    } else if (km_span_is(name, "pkey_get_public_key")) {
        status = km_card_get_public_key(c->client, c->numbers[0], &results.pkcs8);
    } else if (km_span_is(name, "pkey_sign")) {
        status = km_card_sign(c->client, c->numbers[0], c->bytes[1], &results.pkcs8);
    } else if (km_span_is(name, "pkey_export")) {
        status = km_card_export_key(c->client, c->numbers[0], c->numbers[1], &results);
    } else if (km_span_is(name, "pkey_match")) {
        status = match(c);
    } else if (km_span_is(name, "pkey_set_attributes") || km_span_is(name, "pkey_get_attributes")) {
        status = use_attributes(c, km_span_is(name, "pkey_set_attributes"));
    } else {
        status = make_key(c, name);
    }
    show_bytes(c, results.pkcs8);
    show_bytes(c, results.kek);
    return status;
}

static void answer(km_card_client *client, km_span line) {
    KM_AUTO(km_arena) arena = {0};
    call c = {.client = client};
    km_span name = km_span_split(&line, ' ');
    for (; line.len > 0 && c.count < MAX_ARGUMENTS; c.count++) {
        km_span word = km_span_split(&line, ' ');
        KM_AUTO(km_buffer) bytes = {0};
        uint64_t number = 0;
        if (km_span_to_u64(word, &number))
            c.numbers[c.count] = (uint32_t)number;
        if (km_hex_decode(word, "argument", &bytes).code == KM_OK)
            c.bytes[c.count] = km_arena_copy(&arena, km_buffer_span(&bytes));
    }
    km_status status = run(&c, name);
    if (status.code == KM_OK)
        printf("ok%s\n", km_buffer_text(&c.out));
    else
        printf("%s %s\n", km_code_name(status.code), status.message);
    fflush(stdout);
    km_buffer_free(&c.out);
}

int main(int argc, char **argv) {
    if (argc != 5)
        return 2;
    KM_AUTO_PTR(km_card_line)
    line = km_card_line_new(strcmp(argv[1], "serial") == 0 ? KM_CARD_SERIAL : KM_CARD_SOCKET, argv[2]);
    KM_AUTO_PTR(km_card_client) client = NULL;
    km_status status =
        km_card_client_open(line, (uint32_t)strtoul(argv[3], NULL, 10), strtol(argv[4], NULL, 10), &client);
    if (status.code != KM_OK) {
        printf("%s %s\n", km_code_name(status.code), status.message);
        return 1;
    }
    char *text = NULL;
    for (size_t room = 0; getline(&text, &room, stdin) > 0;)
        answer(client, km_span_trim(km_span_of(text)));
    free(text);
    return 0;
}
