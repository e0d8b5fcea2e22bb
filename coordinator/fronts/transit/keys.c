// The routes under keys/: create, read, list, configure, rotate, trim and delete.
#include "coordinator/fronts/transit/keys.h"

#include <stdio.h>

#include "common/crypto/public_pem.h"
#include "coordinator/fronts/transit/routes.h"

enum { LIST_PAGE_KEYS = 1000, MAX_LISTED_KEYS = 1000000 };

km_status km_transit_describe_key(km_exchange *exchange, const char *name, km_transit_step *next) {
    Pb__DescribeKeyRequest request = PB__DESCRIBE_KEY_REQUEST__INIT;
    request.key = name;
    return km_exchange_call(exchange, KM_METHOD_DESCRIBE_KEY, &request, next);
}

void km_transit_refuse_key_options(km_fields *fields) {
    km_fields_refuse(fields, "managed_key_name", "managed keys");
    km_fields_refuse(fields, "managed_key_id", "managed keys");
    km_fields_refuse(fields, "hybrid_key_type_ec", "hybrid keys");
    km_fields_refuse(fields, "hybrid_key_type_pqc", "hybrid keys");
}

const char *km_transit_read_key_type(km_fields *fields) {
    const char *name = km_fields_string(fields, "type"), *set = km_fields_string(fields, "parameter_set");
    KM_AUTO(km_buffer) sets = {0};
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++) {
        if (!type->vault_alias.type)
            continue;
        bool is_alias = strcmp(name, type->vault_alias.type) == 0;
        if ((is_alias || strcmp(name, type->name) == 0) && strcmp(set, type->vault_alias.parameter_set) == 0)
            return type->name;
        if (is_alias)
            km_buffer_printf(&sets, "%s%s", sets.len > 0 ? ", " : "", type->vault_alias.parameter_set);
    }

    if (sets.len > 0)
        km_fields_fail(fields, "the type %s needs a parameter_set, one of %s", name, km_buffer_text(&sets));
    km_fields_refuse(fields, "parameter_set", "that parameter set for this type of key");
    return name;
}

km_status km_transit_put_public_key(km_buffer *out, const char *name, const km_key_type *type, const char *pem) {
    if (!type->raw_public_key_bytes || !*pem) {
        km_json_put_text(out, name, pem);
        return KM_SUCCESS;
    }

    // Vault shows the bare key, which is the end of the SubjectPublicKeyInfo (RFC 8410).
    KM_AUTO(km_arena) arena = {0};
    km_span der = {0};
    if (km_public_pem_to_der(pem, &arena, &der).code != KM_OK || der.len < type->raw_public_key_bytes)
        return km_fail(KM_INTERNAL, "the stored public key is not %s in PEM", type->algorithm);
    km_json_put_base64(out, name, km_span_from(der, der.len - type->raw_public_key_bytes));
    return KM_SUCCESS;
}

static KM_RESULT put_versions(km_buffer *out, const Pb__Key *key, const km_key_type *type) {
    km_json_begin_object(out, "keys");
    for (size_t i = 0; i < key->n_versions; i++) {
        const Pb__KeyVersion *version = key->versions[i];
        if (version->number < key->min_decryption_version)
            continue;
        char number[12];
        snprintf(number, sizeof number, "%u", version->number);
        if (!type->is_asymmetric) {
            km_json_put_int(out, number, version->create_time);
            continue;
        }
        km_json_begin_object(out, number);
        km_json_put_text(out, "name", type->curve ? type->curve : type->name);
        // A derived key never signs with this one, so showing it would mislead.
        KM_TRY(km_transit_put_public_key(out, "public_key", type, key->derived ? "" : version->public_key_pem));
        km_json_put_text(out, "hybrid_public_key", "");
        km_json_put_time(out, "creation_time", version->create_time);
        km_json_put_string(out, "certificate_chain", km_span_trim(km_span_of(version->certificate_chain_pem)));
        km_json_end_object(out);
    }
    km_json_end_object(out);
    return KM_SUCCESS;
}

static KM_RESULT reply_with_key(km_exchange *exchange, const Pb__Key *key) {
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(key ? key->type : ""), &type));
    km_buffer *out = km_exchange_begin_section(exchange, "data");
    km_json_put_text(out, "name", key->name);
    km_json_put_text(out, "type", key->type);
    if (type->vault_alias.parameter_set)
        km_json_put_text(out, "parameter_set", type->vault_alias.parameter_set);
    km_json_put_uint(out, "latest_version", key->latest_version);
    km_json_put_uint(out, "min_decryption_version", key->min_decryption_version);
    km_json_put_uint(out, "min_encryption_version", key->min_encryption_version);
    km_json_put_uint(out, "min_available_version", key->min_available_version);
    km_json_put_uint(out, "auto_rotate_period", key->rotation_period_seconds);
    km_json_put_bool(out, "deletion_allowed", key->deletion_allowed);
    km_json_put_bool(out, "exportable", key->exportable);
    km_json_put_bool(out, "allow_plaintext_backup", key->plaintext_backup_allowed);
    km_json_put_bool(out, "imported_key", key->imported);
    if (key->imported)
        km_json_put_bool(out, "imported_key_allow_rotation", key->rotation_allowed);
    km_json_put_bool(out, "derived", key->derived);
    if (key->derived) {
        km_json_put_text(out, "kdf", "hkdf_sha256");
        km_json_put_bool(out, "convergent_encryption", key->convergent);
        if (key->convergent) // Vault's value for a key whose versions all have its current scheme.
            km_json_put_int(out, "convergent_encryption_version", -1);
    }
    km_json_put_bool(out, "supports_encryption", type->uses & KM_USE_ENCRYPT);
    km_json_put_bool(out, "supports_decryption", type->uses & KM_USE_ENCRYPT);
    km_json_put_bool(out, "supports_signing", type->uses & KM_USE_SIGN);
    km_json_put_bool(out, "supports_derivation", type->uses & KM_USE_DERIVE);
    if (type->max_key_bytes)
        km_json_put_uint(out, "key_size", key->size_bytes);
    else
        KM_TRY(put_versions(out, key, type));
    return km_exchange_reply_section(exchange, 200);
}

// The step after any method whose response has the key as its only field.
static KM_RESULT show_key(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const ProtobufCFieldDescriptor *field = ((const ProtobufCMessage *)response)->descriptor->fields;
    return reply_with_key(exchange, *(const Pb__Key *const *)((const char *)response + field->offset));
}

// ---- Reading and listing

static KM_RESULT show_read_key(km_exchange *exchange, const km_status *outcome, const void *response) {
    if (outcome->code == KM_NOT_FOUND)
        return km_exchange_reply_error(exchange, 404, NULL);
    KM_TRY(*outcome);
    const Pb__Key *key = ((const Pb__DescribeKeyResponse *)response)->key;
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(key->type), &type));
    if (key->derived && type->is_asymmetric && km_http_query(exchange->request, "context").len > 0)
        return km_fail(KM_UNSUPPORTED, "Keymill does not support reading the public key of a context; sign returns it");
    return reply_with_key(exchange, key);
}

static KM_RESULT read_key(km_exchange *exchange) {
    return km_transit_describe_key(exchange, exchange->parts[0], show_read_key);
}

typedef struct {
    km_span names; // As the items of a JSON array.
    size_t count;
} listing;

static km_transit_step add_page;

static KM_RESULT request_page(km_exchange *exchange, const char *page_token) {
    Pb__ListKeysRequest request = PB__LIST_KEYS_REQUEST__INIT;
    request.page_size = LIST_PAGE_KEYS;
    request.page_token = page_token;
    return km_exchange_call(exchange, KM_METHOD_LIST_KEYS, &request, add_page);
}

static KM_RESULT add_page(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const Pb__ListKeysResponse *page = response;
    listing *so_far = exchange->work;
    KM_AUTO(km_buffer) names = {0};
    km_buffer_append(&names, so_far->names);
    for (size_t i = 0; i < page->n_keys; i++)
        km_json_put_text(&names, NULL, page->keys[i]->name);
    size_t count = so_far->count + page->n_keys;
    if (count > MAX_LISTED_KEYS)
        return km_fail(KM_INVALID, "there are over %d keys; list them with 'kmsctl key list'", MAX_LISTED_KEYS);

    if (*page->next_page_token) {
        // A page describes its keys in full, so only the names move on to a fresh arena.
        km_arena fresh = {0};
        so_far = KM_ARENA_NEW(&fresh, listing, 1);
        *so_far = (listing){km_arena_copy(&fresh, km_buffer_span(&names)), count};
        const char *page_token = km_arena_text(&fresh, km_span_of(page->next_page_token));
        km_exchange_replace_arena(exchange, fresh, so_far);
        KM_TRY(km_sequence_charge_arena(&exchange->sequence));
        return request_page(exchange, page_token);
    }
    if (count == 0)
        return km_exchange_reply_error(exchange, 404, NULL);
    km_buffer *out = km_exchange_begin_section(exchange, "data");
    km_json_begin_array(out, "keys");
    km_buffer_append(out, km_buffer_span(&names));
    km_json_end_array(out);
    return km_exchange_reply_section(exchange, 200);
}

static KM_RESULT list_keys(km_exchange *exchange) {
    exchange->work = KM_ARENA_NEW(&exchange->sequence.arena, listing, 1);
    return request_page(exchange, "");
}

// ---- Changes

static KM_RESULT show_existing_key(km_exchange *exchange, const km_status *outcome, const void *response) {
    if (outcome->code == KM_DENIED)
        return km_exchange_reply(exchange, 204);
    exchange->warning = km_arena_printf(&exchange->sequence.arena, "key %s already existed", exchange->parts[0]);
    return show_key(exchange, outcome, response);
}

static KM_RESULT show_created_key(km_exchange *exchange, const km_status *outcome, const void *response) {
    if (outcome->code == KM_EXISTS)
        return km_transit_describe_key(exchange, exchange->parts[0], show_existing_key);
    return show_key(exchange, outcome, response);
}

static KM_RESULT create_key(km_exchange *exchange) {
    km_fields *fields = &exchange->fields;
    km_transit_refuse_key_options(fields);
    km_fields_refuse(fields, "public_key", "creating a key from a public key; use the route 'import'");
    Pb__CreateKeyRequest request = PB__CREATE_KEY_REQUEST__INIT;
    request.key = exchange->parts[0];
    request.type = km_transit_read_key_type(fields);
    request.derived = km_fields_bool(fields, "derived");
    request.convergent = km_fields_bool(fields, "convergent_encryption");
    request.exportable = km_fields_bool(fields, "exportable");
    request.plaintext_backup_allowed = km_fields_bool(fields, "allow_plaintext_backup");
    request.size_bytes = km_fields_number(fields, "key_size");
    request.rotation_period_seconds = km_fields_seconds(fields, "auto_rotate_period");
    KM_TRY(fields->status);
    return km_exchange_call(exchange, KM_METHOD_CREATE_KEY, &request, show_created_key);
}

// Vault's clients send `exportable` and `allow_plaintext_backup` with every change. Both are fixed at creation, so the
// change goes ahead only if it would turn neither on.
static KM_RESULT update_unless_loosened(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    const Pb__Key *key = ((const Pb__DescribeKeyResponse *)response)->key;
    if (km_fields_bool(&exchange->fields, "exportable") && !key->exportable)
        return km_fail(KM_UNSUPPORTED, "Keymill does not support turning 'exportable' on: it is fixed at creation");
    if (km_fields_bool(&exchange->fields, "allow_plaintext_backup") && !key->plaintext_backup_allowed)
        return km_fail(KM_UNSUPPORTED,
                       "Keymill does not support turning 'allow_plaintext_backup' on: it is fixed at creation");
    return km_exchange_call(exchange, KM_METHOD_UPDATE_KEY, exchange->work, show_key);
}

static KM_RESULT configure_key(km_exchange *exchange) {
    km_fields *fields = &exchange->fields;
    Pb__UpdateKeyRequest *request = km_pb_new(&exchange->sequence.arena, &pb__update_key_request__descriptor);
    request->key = exchange->parts[0];

    // As in Vault, a null deletion_allowed means false, which is safe. Vault also reads a null minimum version as 0,
    // which would lower it; we leave it unchanged.
    if (km_fields_mentions(fields, "deletion_allowed")) {
        request->deletion_allowed_change_case = PB__UPDATE_KEY_REQUEST__DELETION_ALLOWED_CHANGE_DELETION_ALLOWED;
        request->deletion_allowed = km_fields_bool(fields, "deletion_allowed");
    }
    if (km_fields_get(fields, "min_decryption_version")) {
        request->min_decryption_version_change_case =
            PB__UPDATE_KEY_REQUEST__MIN_DECRYPTION_VERSION_CHANGE_MIN_DECRYPTION_VERSION;
        uint32_t version = km_fields_number(fields, "min_decryption_version");
        request->min_decryption_version = KM_MAX(version, 1u);
    }
    if (km_fields_get(fields, "min_encryption_version")) {
        request->min_encryption_version_change_case =
            PB__UPDATE_KEY_REQUEST__MIN_ENCRYPTION_VERSION_CHANGE_MIN_ENCRYPTION_VERSION;
        request->min_encryption_version = km_fields_number(fields, "min_encryption_version");
    }
    if (km_fields_get(fields, "auto_rotate_period")) {
        request->rotation_period_change_case = PB__UPDATE_KEY_REQUEST__ROTATION_PERIOD_CHANGE_ROTATION_PERIOD_SECONDS;
        request->rotation_period_seconds = km_fields_seconds(fields, "auto_rotate_period");
    }
    bool exportable = km_fields_bool(fields, "exportable");
    bool backup = km_fields_bool(fields, "allow_plaintext_backup");
    KM_TRY(fields->status);

    exchange->work = request;
    if (exportable || backup)
        return km_transit_describe_key(exchange, request->key, update_unless_loosened);
    return km_exchange_call(exchange, KM_METHOD_UPDATE_KEY, request, show_key);
}

static KM_RESULT rotate_key(km_exchange *exchange) {
    km_transit_refuse_key_options(&exchange->fields);
    km_fields_refuse(&exchange->fields, "parameter_set", "changing a key's parameter set");
    KM_TRY(exchange->fields.status);
    Pb__RotateKeyRequest request = PB__ROTATE_KEY_REQUEST__INIT;
    request.key = exchange->parts[0];
    return km_exchange_call(exchange, KM_METHOD_ROTATE_KEY, &request, show_key);
}

static KM_RESULT trim_key(km_exchange *exchange) {
    Pb__TrimKeyRequest request = PB__TRIM_KEY_REQUEST__INIT;
    request.key = exchange->parts[0];
    km_fields_require(&exchange->fields, "min_available_version");
    request.min_available_version = km_fields_number(&exchange->fields, "min_available_version");
    KM_TRY(exchange->fields.status);
    return km_exchange_call(exchange, KM_METHOD_TRIM_KEY, &request, show_key);
}

static KM_RESULT delete_key(km_exchange *exchange) {
    Pb__DeleteKeyRequest request = PB__DELETE_KEY_REQUEST__INIT;
    request.key = exchange->parts[0];
    request.omit_versions = true;
    return km_exchange_call(exchange, KM_METHOD_DELETE_KEY, &request, km_exchange_reply_no_content);
}

const km_route km_key_routes[] = {
    {.verbs = KM_VERB_LIST, .pattern = "keys", .start = list_keys},
    {.verbs = KM_VERB_LIST, .pattern = "keys/", .start = list_keys},
    {.verbs = KM_VERB_READ, .pattern = "keys/@", .start = read_key},
    {.verbs = KM_VERB_WRITE, .pattern = "keys/@", .start = create_key},
    {.verbs = KM_VERB_DELETE, .pattern = "keys/@", .start = delete_key},
    {.verbs = KM_VERB_WRITE, .pattern = "keys/@/config", .start = configure_key},
    {.verbs = KM_VERB_WRITE, .pattern = "keys/@/rotate", .start = rotate_key},
    {.verbs = KM_VERB_WRITE, .pattern = "keys/@/trim", .start = trim_key},
    {0},
};
