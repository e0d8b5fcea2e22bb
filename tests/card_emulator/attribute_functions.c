// Keys' attributes, and the search for keys.
#include "tests/card_emulator/functions.h"
#include "tests/card_emulator/state_file.h"

#define REMOVE_ATTRIBUTE UINT32_MAX // In place of a length.

// The states of a search.
enum { STARTING, AMONG_TOKEN_KEYS, AMONG_VOLATILE_KEYS, FINISHED };

static bool find_attribute(const km_emu_key *key, uint32_t type, km_span *out) {
    for (km_xdr in = {.rest = km_buffer_span(&key->attributes)}; in.rest.len > 0;) {
        bool wanted = km_xdr_number(&in) == type;
        km_span value = km_xdr_bytes(&in);
        if (wanted) {
            *out = value;
            return true;
        }
    }
    return false;
}

static void put_attribute(km_buffer *out, uint32_t type, km_span value) {
    km_buffer_append_u32(out, type);
    km_xdr_put_bytes(out, value);
}

static void remove_attribute(km_buffer *attributes, uint32_t unwanted) {
    km_buffer kept = {0};
    for (km_xdr in = {.rest = km_buffer_span(attributes)}; in.rest.len > 0;) {
        uint32_t type = km_xdr_number(&in);
        km_span value = km_xdr_bytes(&in);
        if (type != unwanted)
            put_attribute(&kept, type, value);
    }
    km_buffer_free(attributes);
    *attributes = kept;
}

uint32_t km_emu_set_attributes(km_emu_call *call) {
    uint32_t handle = km_xdr_number(&call->in), count = km_xdr_number(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    km_emu_key *key = NULL;
    KM_EMU_TRY(km_emu_use_key(call->card, handle, 0, &key));
    KM_EMU_TRY(km_emu_require_login(call));
    KM_AUTO(km_buffer) changed = {0};
    km_buffer_append(&changed, km_buffer_span(&key->attributes));
    for (uint32_t i = 0; i < count && !call->in.cut_short; i++) {
        uint32_t type = km_xdr_number(&call->in), len = km_xdr_number(&call->in);
        remove_attribute(&changed, type);
        if (len != REMOVE_ATTRIBUTE)
            put_attribute(&changed, type, km_xdr_body(&call->in, len));
    }
    KM_EMU_TRY(km_emu_arguments_whole(call));
    KM_EMU_TRY(km_emu_require(key->der.len + changed.len <= KM_EMU_KEY_BLOCK_BYTES, KM_CARD_RESULT_TOO_LONG));
    km_buffer_truncate(&key->attributes, 0);
    km_buffer_append(&key->attributes, km_buffer_span(&changed));
    return key->flags & KM_CARD_FLAG_TOKEN ? km_emu_state_save(call->card) : KM_CARD_OK;
}

// Takes a count, and that many numbers.
static km_xdr take_numbers(km_xdr *in) {
    uint32_t count = km_xdr_number(in);
    return (km_xdr){.rest = km_xdr_body(in, 4 * KM_MIN(count, (uint32_t)KM_CARD_MAX_MESSAGE_BYTES))};
}

uint32_t km_emu_get_attributes(km_emu_call *call) {
    uint32_t handle = km_xdr_number(&call->in);
    km_xdr types = take_numbers(&call->in);
    uint32_t max_bytes = km_xdr_number(&call->in); // 0 asks for the lengths alone.
    KM_EMU_TRY(km_emu_arguments_whole(call));
    KM_EMU_TRY(km_emu_reply_has_room(call, (uint64_t)max_bytes + 3 * types.rest.len));
    km_emu_key *key = NULL;
    KM_EMU_TRY(km_emu_use_key(call->card, handle, 0, &key));
    KM_EMU_TRY(km_emu_require(key->attributes.len > 0, KM_CARD_ATTRIBUTE_NOT_FOUND));
    km_buffer_append_u32(call->out, (uint32_t)(types.rest.len / 4));
    for (size_t used_bytes = 0; types.rest.len > 0;) {
        uint32_t type = km_xdr_number(&types);
        km_span value = {0};
        bool found = find_attribute(key, type, &value);
        if (max_bytes == 0) {
            km_buffer_append_u32(call->out, type);
            km_buffer_append_u32(call->out, (uint32_t)value.len);
            continue;
        }
        used_bytes += value.len;
        KM_EMU_TRY(km_emu_require(found, KM_CARD_ATTRIBUTE_NOT_FOUND));
        KM_EMU_TRY(km_emu_require(used_bytes <= max_bytes, KM_CARD_RESULT_TOO_LONG));
        put_attribute(call->out, type, value);
    }
    return KM_CARD_OK;
}

typedef struct {
    uint32_t type, curve, mask, flags, attribute_count;
    km_xdr attributes;
} filter;

static filter read_filter(km_xdr *in) {
    filter wanted = {0};
    wanted.type = km_xdr_number(in);
    wanted.curve = km_xdr_number(in);
    wanted.mask = km_xdr_number(in);
    wanted.flags = km_xdr_number(in);
    wanted.attribute_count = km_xdr_number(in);
    wanted.attributes = *in;
    for (uint32_t i = 0; i < wanted.attribute_count && !in->cut_short; i++) {
        km_xdr_number(in);
        km_xdr_bytes(in);
    }
    return wanted;
}

static bool matches(filter wanted, const km_emu_key *key) {
    for (uint32_t i = 0; i < wanted.attribute_count; i++) {
        km_span value = {0};
        if (!find_attribute(key, km_xdr_number(&wanted.attributes), &value) ||
            !km_span_equal(value, km_xdr_bytes(&wanted.attributes)))
            return false;
    }
    return (!wanted.type || wanted.type == key->type) && (!wanted.curve || wanted.curve == key->curve) &&
           ((wanted.flags ^ key->flags) & wanted.mask) == 0;
}

uint32_t km_emu_match(km_emu_call *call) {
    km_xdr_number(&call->in); // The session.
    filter wanted = read_filter(&call->in);
    uint32_t state = km_xdr_number(&call->in), page_size = km_xdr_number(&call->in), count = 0;
    km_span after = km_xdr_bytes(&call->in);
    KM_EMU_TRY(km_emu_arguments_whole(call));
    KM_EMU_TRY(km_emu_require(after.len == KM_CARD_UUID_BYTES, KM_CARD_KEY_NAME_TOO_LONG));
    KM_EMU_TRY(km_emu_require(state <= FINISHED, KM_CARD_BAD_ARGUMENTS));
    KM_EMU_TRY(km_emu_reply_has_room(call, 4 + (uint64_t)page_size * (4 + KM_CARD_UUID_BYTES)));
    KM_AUTO(km_buffer) uuids = {0};
    while (km_emu_require_login(call) == KM_CARD_OK && state != FINISHED && count < page_size) {
        for (const km_emu_key *key = call->card->keys; key && count < page_size; key = key->next) {
            bool in_store = state == (key->flags & KM_CARD_FLAG_TOKEN ? AMONG_TOKEN_KEYS : AMONG_VOLATILE_KEYS);
            bool unseen = after.len == 0 || memcmp(key->uuid.bytes, after.data, after.len) > 0;
            if (in_store && unseen && km_emu_key_visible(key, call->client) && matches(wanted, key)) {
                km_xdr_put_bytes(&uuids, KM_SPAN(key->uuid.bytes));
                count++;
            }
        }
        state += count < page_size;
        after = (km_span){0};
    }
    km_buffer_append_u32(call->out, state);
    km_buffer_append_u32(call->out, count);
    km_buffer_append(call->out, km_buffer_span(&uuids));
    return KM_CARD_OK;
}
