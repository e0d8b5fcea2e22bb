// The routes that bring keys in: wrapping_key, import, import_version and restore.
#include "common/crypto/import_wrap.h"
#include "common/crypto/openssl.h"
#include "common/vault/vault_key.h"
#include "coordinator/fronts/transit/keys.h"
#include "coordinator/fronts/transit/routes.h"

// Wrapping a version takes up to a millisecond, and the loop has others to serve.
enum { VERSIONS_PER_STEP = 8 };

static KM_RESULT get_import_key(km_exchange *exchange, km_transit_step *next) {
    const Pb__GetImportKeyRequest request = PB__GET_IMPORT_KEY_REQUEST__INIT;
    return km_exchange_call(exchange, KM_METHOD_GET_IMPORT_KEY, &request, next);
}

static KM_RESULT show_wrapping_key(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    km_buffer *out = km_exchange_begin_section(exchange, "data");
    km_json_put_text(out, "public_key", ((const Pb__GetImportKeyResponse *)response)->pem);
    return km_exchange_reply_section(exchange, 200);
}

static KM_RESULT read_wrapping_key(km_exchange *exchange) {
    return get_import_key(exchange, show_wrapping_key);
}

// As in Vault, a ciphertext takes precedence over a public key.
static Pb__ImportedVersion read_version(km_fields *fields, Pb__HashAlgorithm *hash_id) {
    km_transit_refuse_key_options(fields);
    km_span hash_name = km_fields_text(fields, "hash_function");
    const km_hash_type *hash = km_hash_type_by_id(0);
    if (hash_name.len > 0)
        KM_FIELDS_TRY(fields, km_hash_type_find(hash_name, &hash));
    *hash_id = hash->id;

    Pb__ImportedVersion version = PB__IMPORTED_VERSION__INIT;
    const char *public_key = km_fields_string(fields, "public_key");
    version.wrapped_key = km_pb_bytes(km_fields_base64(fields, "ciphertext"));
    if (version.wrapped_key.len == 0)
        version.public_key_pem = public_key;
    if (version.wrapped_key.len == 0 && !*public_key)
        km_fields_fail(fields, "the field 'ciphertext' is missing; an import needs a ciphertext or a public_key");
    return version;
}

static KM_RESULT import_key(km_exchange *exchange) {
    km_fields *fields = &exchange->fields;
    Pb__ImportKeyRequest request = PB__IMPORT_KEY_REQUEST__INIT;
    Pb__ImportedVersion version = read_version(fields, &request.hash);
    Pb__ImportedVersion *versions[] = {&version};
    request.key = exchange->parts[0];
    request.type = km_transit_read_key_type(fields);
    if (!*request.type)
        request.type = "aes256-gcm96";
    request.versions = versions;
    request.n_versions = 1;
    request.derived = km_fields_bool(fields, "derived");
    request.convergent = km_fields_bool(fields, "convergent_encryption");
    request.exportable = km_fields_bool(fields, "exportable");
    request.rotation_allowed = km_fields_bool(fields, "allow_rotation");
    request.plaintext_backup_allowed = km_fields_bool(fields, "allow_plaintext_backup");
    request.rotation_period_seconds = km_fields_seconds(fields, "auto_rotate_period");
    KM_TRY(fields->status);
    return km_exchange_call(exchange, KM_METHOD_IMPORT_KEY, &request, km_exchange_reply_no_content);
}

static KM_RESULT import_version(km_exchange *exchange) {
    Pb__ImportKeyVersionRequest request = PB__IMPORT_KEY_VERSION_REQUEST__INIT;
    request.key = exchange->parts[0];
    request.omit_versions = true;
    km_fields_refuse(&exchange->fields, "parameter_set", "changing a key's parameter set");
    Pb__ImportedVersion version = read_version(&exchange->fields, &request.hash);
    request.wrapped_key = version.wrapped_key;
    request.public_key_pem = version.public_key_pem;
    request.key_version = km_fields_number(&exchange->fields, "version");
    KM_TRY(exchange->fields.status);
    return km_exchange_call(exchange, KM_METHOD_IMPORT_KEY_VERSION, &request, km_exchange_reply_no_content);
}

// ---- Restoring Vault's backup of a key

typedef struct {
    km_span backup;
    bool force;
    km_vault_key key;
    size_t wrapped;
} restore_work;

static KM_RESULT finish_restore(km_exchange *exchange, const km_status *outcome, const void *response) {
    const restore_work *work = exchange->work;
    if (outcome->code == KM_EXISTS && work->force)
        return km_fail(KM_UNSUPPORTED,
                       "Keymill does not support replacing a key with 'force', since '%.64s' may hold the only copy of "
                       "a version; restore under another name, or add the missing versions with 'kmsctl migrate vault'",
                       work->key.request->key);
    return km_exchange_reply_no_content(exchange, outcome, response);
}

static KM_RESULT wrap_versions(km_exchange *exchange, const km_status *outcome, const void *response) {
    (void)outcome;
    (void)response;
    restore_work *work = exchange->work;
    Pb__ImportKeyRequest *request = work->key.request;
    for (size_t i = 0; i < VERSIONS_PER_STEP && work->wrapped < request->n_versions; i++)
        KM_TRY(km_vault_key_wrap_version(&work->key, work->wrapped++, &exchange->sequence.arena));
    if (work->wrapped < request->n_versions)
        return km_exchange_yield(exchange, wrap_versions);
    return km_exchange_call(exchange, KM_METHOD_IMPORT_KEY, request, finish_restore);
}

// The backup is opened only for a caller who may import.
static KM_RESULT open_backup(km_exchange *exchange, const km_status *outcome, const void *response) {
    KM_TRY(*outcome);
    restore_work *work = exchange->work;
    KM_OPENSSL(EVP_PKEY) import_key = NULL;
    KM_TRY(km_import_key_from_pem(km_span_of(((const Pb__GetImportKeyResponse *)response)->pem), &import_key));
    KM_TRY(km_vault_key_from_backup(work->backup, &exchange->sequence.arena, &work->key));
    KM_TRY(km_vault_key_start_wrapping(&work->key, import_key, &exchange->sequence.arena));
    KM_TRY(km_sequence_charge_arena(&exchange->sequence));
    if (*exchange->parts[0])
        work->key.request->key = exchange->parts[0];
    return wrap_versions(exchange, outcome, NULL);
}

static KM_RESULT restore_key(km_exchange *exchange) {
    km_fields *fields = &exchange->fields;
    restore_work *work = KM_ARENA_NEW(&exchange->sequence.arena, restore_work, 1);
    exchange->work = work;
    km_fields_require(fields, "backup");
    work->backup = km_fields_text(fields, "backup");
    work->force = km_fields_bool(fields, "force");
    if (!*exchange->parts[0])
        exchange->parts[0] = km_fields_string(fields, "name");
    KM_TRY(fields->status);
    return get_import_key(exchange, open_backup);
}

const km_route km_import_routes[] = {
    {.verbs = KM_VERB_READ, .pattern = "wrapping_key", .start = read_wrapping_key},
    {.verbs = KM_VERB_WRITE, .pattern = "keys/@/import", .start = import_key},
    {.verbs = KM_VERB_WRITE, .pattern = "keys/@/import_version", .start = import_version},
    {.verbs = KM_VERB_WRITE, .pattern = "restore", .start = restore_key},
    {.verbs = KM_VERB_WRITE, .pattern = "restore/", .start = restore_key},
    {.verbs = KM_VERB_WRITE, .pattern = "restore/@", .start = restore_key},
    {0},
};
