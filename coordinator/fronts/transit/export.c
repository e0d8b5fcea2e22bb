// The routes under export/: a key is described, and then its versions are exported one by one.
#include <stdio.h>

#include "common/crypto/key_family.h"
#include "coordinator/fronts/transit/keys.h"
#include "coordinator/fronts/transit/routes.h"

typedef struct {
    const char *name;
    unsigned needs; // The use that the key must have. 0 for what is public, and comes with the key's description.
    bool is_chain;
} export_kind;

static const export_kind kinds[] = {
    {.name = "encryption-key", .needs = KM_USE_ENCRYPT}, {.name = "signing-key", .needs = KM_USE_SIGN},
    {.name = "hmac-key", .needs = KM_USE_HMAC},          {.name = "public-key"},
    {.name = "certificate-chain", .is_chain = true},
};

typedef struct {
    const export_kind *kind;
    const Pb__Key *key;
    const km_key_type *type;
    Pb__KeyVersion *const *versions; // The ones asked for, out of key->versions.
    size_t count, done;
    km_span *values; // The text that Vault gives for each.
} export_work;

static KM_RESULT put_chain(km_buffer *out, const char *name, const Pb__KeyVersion *version) {
    if (!version->certificate_chain_pem[0])
        return km_fail(KM_PRECONDITION, "version %u of the key has no certificate chain; name a version that has one",
                       version->number);
    km_json_put_string(out, name, km_span_trim(km_span_of(version->certificate_chain_pem)));
    return KM_SUCCESS;
}

static KM_RESULT reply(km_exchange *exchange, const export_work *work) {
    km_buffer *out = km_exchange_begin_section(exchange, "data");
    km_json_put_text(out, "name", work->key->name);
    km_json_put_text(out, "type", work->key->type);
    km_json_begin_object(out, "keys");
    for (size_t i = 0; i < work->count; i++) {
        char number[12];
        snprintf(number, sizeof number, "%u", work->versions[i]->number);
        if (work->kind->needs)
            km_json_put_string(out, number, work->values[i]);
        else if (work->kind->is_chain)
            KM_TRY(put_chain(out, number, work->versions[i]));
        else
            KM_TRY(km_transit_put_public_key(out, number, work->type, work->versions[i]->public_key_pem));
    }
    km_json_end_object(out);
    return km_exchange_reply_section(exchange, 200);
}

static km_transit_step keep_version;

// As in Vault, the private key of a version that has none is exported as "".
static bool next_is_empty(const export_work *work) {
    return work->key->exportable && work->kind->needs != KM_USE_HMAC && work->versions[work->done]->public_only;
}

static KM_RESULT export_next(km_exchange *exchange, export_work *work) {
    while (work->done < work->count && next_is_empty(work))
        work->values[work->done++] = km_span_of("");
    if (work->done == work->count || !work->kind->needs)
        return reply(exchange, work);
    Pb__ExportKeyRequest request = PB__EXPORT_KEY_REQUEST__INIT;
    request.key = work->key->name;
    request.key_version = work->versions[work->done]->number;
    request.hmac_key = work->kind->needs == KM_USE_HMAC;
    return km_exchange_call(exchange, KM_METHOD_EXPORT_KEY, &request, keep_version);
}

static KM_RESULT keep_version(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    export_work *work = exchange->work;
    km_span material = km_pb_span(((const Pb__ExportKeyResponse *)response)->material);
    KM_AUTO(km_buffer) value = {0};
    if (work->kind->needs == KM_USE_HMAC)
        km_base64_encode(material, KM_BASE64, &value);
    else
        KM_TRY(work->type->family->write_vault_export(work->type, material, &value));
    work->values[work->done++] = km_arena_copy(&exchange->sequence.arena, km_buffer_span(&value));
    return export_next(exchange, work);
}

// `text` is "" for all that can still be used, "latest", "3" or "v3".
static KM_RESULT choose_versions(export_work *work, const char *text) {
    const Pb__Key *key = work->key;
    uint64_t first = key->min_decryption_version, last = key->latest_version;
    if (strcmp(text, "latest") == 0) {
        first = last;
    } else if (*text) {
        const char *digits = *text == 'v' ? text + 1 : text;
        if (!km_span_to_u64(km_span_of(digits), &last))
            return km_fail(KM_INVALID, "the version to export must be a number or 'latest'");
        first = KM_MAX(first, last);
    }

    for (size_t i = 0; i < key->n_versions; i++) {
        if (key->versions[i]->number < first || key->versions[i]->number > last)
            continue;
        if (work->count == 0)
            work->versions = &key->versions[i];
        work->count++;
    }
    if (work->count == 0)
        return km_fail(KM_INVALID, "key '%s' has no such version to export: it has %u to %u", key->name,
                       key->min_decryption_version, key->latest_version);
    return KM_SUCCESS;
}

static bool can_export(const km_key_type *type, const export_kind *kind) {
    if (kind->needs)
        return (type->uses & kind->needs) != 0;
    return type->is_asymmetric;
}

static KM_RESULT export_described(km_exchange *exchange, const km_status *outcome, const void *response) {
    if (outcome->code == KM_NOT_FOUND)
        return km_exchange_reply_error(exchange, 404, NULL);
    KM_TRY(*outcome);
    export_work *work = exchange->work;
    work->key = ((const Pb__DescribeKeyResponse *)response)->key;
    KM_TRY(km_key_type_find(km_span_of(work->key->type), &work->type));
    if (!can_export(work->type, work->kind))
        return km_fail(KM_INVALID, "a key of type %s has no %s to export", work->type->name, work->kind->name);
    KM_TRY(choose_versions(work, exchange->parts[2]));
    work->values = KM_ARENA_NEW(&exchange->sequence.arena, km_span, work->count);
    return export_next(exchange, work);
}

static KM_RESULT start_export(km_exchange *exchange) {
    export_work *work = KM_ARENA_NEW(&exchange->sequence.arena, export_work, 1);
    exchange->work = work;
    for (size_t i = 0; i < KM_COUNT(kinds); i++)
        if (strcmp(exchange->parts[0], kinds[i].name) == 0)
            work->kind = &kinds[i];
    if (!work->kind)
        return km_fail(KM_UNSUPPORTED,
                       "the export type '%.40s' is not supported; use encryption-key, signing-key, hmac-key, "
                       "public-key or certificate-chain",
                       exchange->parts[0]);
    return km_transit_describe_key(exchange, exchange->parts[1], export_described);
}

const km_route km_export_routes[] = {
    {.verbs = KM_VERB_READ, .pattern = "export/*/@", .start = start_export},
    {.verbs = KM_VERB_READ, .pattern = "export/*/@/*", .start = start_export},
    {0},
};
