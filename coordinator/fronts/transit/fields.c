#include "coordinator/fronts/transit/fields.h"

#include <errno.h>
#include <stdlib.h>

#include "common/base/search.h"
#include "common/base/utf8.h"
#include "common/crypto/envelope.h"
#include "common/formats/duration.h"
#include "common/net/http/http_parser.h"

enum { TRACKED_MEMBERS = 64, MAX_FORM_FIELDS = 100 };
#define KEPT_SCRATCH_BYTES KM_KIB(64)

static bool unescape(km_span text, km_arena *arena, km_span *out) {
    uint8_t *copy = (uint8_t *)km_arena_text(arena, text);
    if (!km_http_unescape(copy, &text.len, true))
        return false;
    copy[text.len] = '\0';
    *out = (km_span){copy, text.len};
    return true;
}

static KM_RESULT parse_form(km_span body, km_arena *arena, const km_json **out) {
    km_json *form = KM_ARENA_NEW(arena, km_json, 1);
    form->kind = KM_JSON_OBJECT;
    km_json **end = &form->first;
    while (body.len > 0) {
        form->count++;
        if (form->count > MAX_FORM_FIELDS)
            return km_fail(KM_INVALID, "the request's form is over the limit of %d fields", MAX_FORM_FIELDS);

        km_span value = km_span_split(&body, '&');
        km_span name = km_span_split(&value, '=');
        km_json *member = KM_ARENA_NEW(arena, km_json, 1);
        member->kind = KM_JSON_STRING;
        if (!unescape(name, arena, &member->name) || !unescape(value, arena, &member->text))
            return km_fail(KM_INVALID, "the request's form has a broken %%-escape");
        *end = member;
        end = &member->next;
    }
    *out = form;
    return KM_SUCCESS;
}

km_status km_fields_parse(km_span body, bool may_be_form, km_arena *arena, const km_json **out) {
    km_span_skip(&body, KM_BYTE_ORDER_MARK); // From curl -d @FILE.
    body = km_span_trim(body);
    *out = NULL;
    if (body.len == 0 || km_span_is(body, "null"))
        return KM_SUCCESS;
    if (may_be_form && body.data[0] != '{' && body.data[0] != '[' && memchr(body.data, '=', body.len))
        return parse_form(body, arena, out);
    const km_json *root = NULL;
    KM_TRY(km_json_parse_borrowing(body, "request's body", arena, &root));
    if (root->kind != KM_JSON_OBJECT)
        return km_fail(KM_INVALID, "the request's body must be a JSON object");
    *out = root;
    return KM_SUCCESS;
}

// A name of one letter has a NUL for its second.
static uint64_t bit_of_initials(uint8_t first, uint8_t second) {
    return UINT64_C(1) << (first + 5U * second) % 64;
}

void km_fields_start(km_fields *fields, const km_json *object, km_arena *arena, km_buffer *scratch) {
    fields->object = object;
    fields->arena = arena;
    fields->scratch = scratch;
    fields->read = 0;
    fields->status.code = KM_OK;
    fields->status.message[0] = '\0';

    fields->initials = 0;
    KM_JSON_EACH(member, object) {
        km_span name = member->name;
        if (name.len > 0)
            fields->initials |= bit_of_initials(name.data[0], name.len > 1 ? name.data[1] : '\0');
    }
}

void km_fields_note(km_fields *fields, const km_status *status) {
    if (fields->status.code == KM_OK)
        fields->status = *status;
}

// Marks each member of that name as read. If there are several, the last one counts.
static __attribute__((noinline)) const km_json *search_members(km_fields *fields, km_span name) {
    const km_json *found = NULL;
    uint64_t bit = 1;
    KM_JSON_EACH(member, fields->object) {
        if (km_span_equal(member->name, name)) {
            found = member;
            fields->read |= bit;
        }
        bit <<= 1;
    }
    return found;
}

// Each item of a batch is asked for a dozen fields, and has one or two.
static inline bool may_have(const km_fields *fields, const char *name) {
    return name[0] && (fields->initials & bit_of_initials((uint8_t)name[0], (uint8_t)name[1]));
}

static inline const km_json *find_member(km_fields *fields, const char *name) {
    return may_have(fields, name) ? search_members(fields, km_span_of(name)) : NULL;
}

static inline const km_json *find_value(km_fields *fields, const char *name) {
    const km_json *member = find_member(fields, name);
    return km_json_is(member, KM_JSON_NULL) ? NULL : member;
}

const km_json *km_fields_get(km_fields *fields, const char *name) {
    return find_value(fields, name);
}

bool km_fields_mentions(km_fields *fields, const char *name) {
    return find_member(fields, name) != NULL;
}

void km_fields_require(km_fields *fields, const char *name) {
    if (!km_fields_get(fields, name))
        km_fields_fail(fields, "the field '%s' is missing", name);
}

static km_span text_of(km_fields *fields, const char *name, const km_json *value) {
    if (value->kind == KM_JSON_ARRAY || value->kind == KM_JSON_OBJECT)
        km_fields_fail(fields, "the field '%s' must be a single value, not a list or an object", name);
    return value->text;
}

static inline km_span find_text(km_fields *fields, const char *name) {
    const km_json *value = find_value(fields, name);
    return value ? text_of(fields, name, value) : km_span_of("");
}

km_span km_fields_text(km_fields *fields, const char *name) {
    return find_text(fields, name);
}

const char *km_fields_string(km_fields *fields, const char *name) {
    km_span text = find_text(fields, name);
    if (km_utf8_valid(text))
        return km_arena_text(fields->arena, text);
    km_fields_fail(fields, "the field '%s' must be UTF-8 text without a NUL", name);
    return "";
}

km_span km_fields_base64(km_fields *fields, const char *name) {
    km_span text = find_text(fields, name);
    if (text.len == 0)
        return text;
    uint8_t *bytes = km_arena_reserve(fields->arena, km_base64_decode_room(text.len));
    size_t len = 0;
    KM_FIELDS_TRY(fields, km_base64_decode_into(text, KM_BASE64, name, bytes, &len));
    km_arena_shrink_last(fields->arena, bytes, len);
    return (km_span){bytes, len};
}

km_span km_fields_envelope(km_fields *fields, const char *name, km_base64_kind kind) {
    km_span text = find_text(fields, name);
    if (text.len == 0)
        km_fields_fail(fields, "the field '%s' is missing", name);
    else
        KM_FIELDS_TRY(fields, km_envelope_from_text(text, kind, name, fields->scratch));
    km_span kept = km_arena_copy(fields->arena, km_buffer_span(fields->scratch));
    km_buffer_clear(fields->scratch, KEPT_SCRATCH_BYTES);
    return kept;
}

static bool is_one_of(km_span text, const char *const *words) {
    for (; *words; words++)
        if (km_span_is(text, *words))
            return true;
    return false;
}

static bool means_false(km_span text) {
    return text.len == 0 || is_one_of(text, (const char *const[]){"false", "False", "FALSE", "f", "F", "0", NULL});
}

bool km_fields_bool(km_fields *fields, const char *name) {
    km_span text = find_text(fields, name);
    if (means_false(text))
        return false;
    if (is_one_of(text, (const char *const[]){"true", "True", "TRUE", "t", "T", "1", NULL}))
        return true;
    km_fields_fail(fields, "the field '%s' must be true or false", name);
    return false;
}

// Vault takes false for the number 0.
static inline km_span find_digits(km_fields *fields, const char *name) {
    const km_json *value = find_value(fields, name);
    if (!value || (value->kind == KM_JSON_BOOL && km_span_is(value->text, "false")))
        return km_span_of("");
    return text_of(fields, name, value);
}

uint32_t km_fields_number(km_fields *fields, const char *name) {
    km_span text = find_digits(fields, name);
    if (text.len == 0)
        return 0;
    const char *digits = km_arena_text(fields->arena, text);
    char *end = NULL;
    errno = 0;
    long long value = strtoll(digits, &end, 0); // Like Go, it takes "0x10" and "+2".
    if (errno == 0 && end == digits + text.len && value >= 0 && value <= UINT32_MAX)
        return (uint32_t)value;
    km_fields_fail(fields, "the field '%s' must be a whole number from 0 to %u", name, UINT32_MAX);
    return 0;
}

uint64_t km_fields_seconds(km_fields *fields, const char *name) {
    km_span text = find_digits(fields, name);
    int64_t ms = 0;
    if (text.len > 0 && km_duration_parse(text, &ms).code != KM_OK)
        km_fields_fail(fields, "the field '%s' must be seconds, or a duration such as \"1h30m\" or \"30d\"", name);
    // Rounded up, so that a fraction of a second never reads as "off".
    return ((uint64_t)ms + 999) / 1000;
}

size_t km_fields_choice(km_fields *fields, const char *name, const char *const *choices) {
    km_span text = find_text(fields, name);
    if (text.len == 0)
        return 0;
    for (size_t i = 0; choices[i]; i++)
        if (km_span_is(text, choices[i]))
            return i;
    KM_AUTO(km_buffer) names = {0};
    for (size_t i = 0; choices[i]; i++)
        km_buffer_printf(&names, "%s%s", i > 0 ? " or " : "", choices[i]);
    text.len = KM_MIN(text.len, 40);
    km_fields_fail(fields, "the %s '%.*s' is not supported; use %s", name, KM_SHOW(text), km_buffer_text(&names));
    return 0;
}

void km_fields_refuse(km_fields *fields, const char *name, const char *feature) {
    const km_json *value = find_value(fields, name);
    if (value && (value->count > 0 || !means_false(value->text)))
        km_fields_fail(fields, "Keymill does not support %s; leave out the field '%s'", feature, name);
}

const char *km_fields_warning(const km_fields *fields) {
    KM_AUTO(km_buffer) names = {0};
    const km_json *member = km_json_first(fields->object);
    for (unsigned place = 0; member && place < TRACKED_MEMBERS; place++, member = member->next)
        if (!(fields->read & (UINT64_C(1) << place)))
            km_buffer_printf(&names, " %.*s", KM_SHOW(member->name));
    if (names.len == 0)
        return NULL;
    return km_arena_printf(fields->arena, "Endpoint ignored these unrecognized parameters: [%s]",
                           km_buffer_text(&names) + 1);
}
