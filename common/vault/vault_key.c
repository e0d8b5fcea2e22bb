// A backup is base64 of {"policy":{..},"archived_keys":{"keys":[..]}}. policy.keys lacks the versions below the minimum
// for decryption; the archive has all that were not trimmed.
#include "common/vault/vault_key.h"

#include "common/base/limits.h"
#include "common/base/utf8.h"
#include "common/crypto/key_family.h"
#include "common/crypto/public_pem.h"

enum { VAULT_KDF_HKDF = 1 };
// A key whose scheme is "by version" was made since the third scheme came, so all of its versions have that one.
enum { CONVERGENT_SCHEME = 3, CONVERGENT_SCHEME_BY_VERSION = -1 };
#define NS_PER_SECOND INT64_C(1000000000)

// Indexed by the number that Vault gives each type in a backup.
static const char *const type_names[] = {
    "aes256-gcm96", "ecdsa-p256", "ed25519",      "rsa-2048", "rsa-4096", "chacha20-poly1305",
    "ecdsa-p384",   "ecdsa-p521", "aes128-gcm96", "rsa-3072", NULL,       "hmac",
};

// An absent field is 0: older Vaults had fewer.
static KM_RESULT read_number(const km_json *object, const char *name, int64_t max, int64_t *out) {
    const km_json *value = km_json_get(object, name);
    *out = 0;
    if (value && value->kind != KM_JSON_NULL && (!km_json_to_i64(value, out) || *out < 0 || *out > max))
        return km_fail(KM_INVALID, "the backup is damaged: its '%s' is not a number in range", name);
    return KM_SUCCESS;
}

static KM_RESULT read_version_number(const km_json *policy, const char *name, uint32_t *out) {
    int64_t number = 0;
    KM_TRY(read_number(policy, name, INT32_MAX, &number));
    *out = (uint32_t)number;
    return KM_SUCCESS;
}

static bool is_set(const km_json *policy, const char *name) {
    return km_json_true(km_json_get(policy, name));
}

static KM_RESULT read_type(const km_json *policy, const km_key_type **out) {
    int64_t type = 0, kdf = 0;
    if (!km_json_to_i64(km_json_get(policy, "type"), &type))
        return km_fail(KM_INVALID, "the backup is not Vault's backup of a Transit key: it has no policy.type");
    if (type < 0 || (size_t)type >= KM_COUNT(type_names) || !type_names[type])
        return km_fail(KM_UNSUPPORTED, "Keymill does not support the backup's key type, Vault's number %lld",
                       (long long)type);

    KM_TRY(read_number(policy, "kdf", INT32_MAX, &kdf));
    if (is_set(policy, "derived") && kdf != VAULT_KDF_HKDF)
        return km_fail(KM_UNSUPPORTED, "Keymill does not support this key's derivation, which is older than HKDF");
    km_span template = km_json_string(km_json_get(policy, "version_template"));
    if (template.len > 0 && !km_span_is(template, "vault:v{{version}}:"))
        return km_fail(KM_UNSUPPORTED, "Keymill does not support this key's version_template");
    return km_key_type_find(km_span_of(type_names[type]), out);
}

static KM_RESULT read_settings(const km_json *policy, Pb__ImportKeyRequest *request) {
    km_span name = km_json_string(km_json_get(policy, "name"));
    request->key = name.len > 0 && km_utf8_valid(name) ? (const char *)name.data : "";
    request->derived = is_set(policy, "derived");
    request->convergent = is_set(policy, "convergent_encryption");
    request->exportable = is_set(policy, "exportable");
    request->deletion_allowed = is_set(policy, "deletion_allowed");
    request->plaintext_backup_allowed = is_set(policy, "allow_plaintext_backup");
    request->migrated = !is_set(policy, "Imported");
    request->rotation_allowed = request->migrated || is_set(policy, "AllowImportedKeyRotation");

    KM_TRY(read_version_number(policy, "min_decryption_version", &request->min_decryption_version));
    KM_TRY(read_version_number(policy, "min_encryption_version", &request->min_encryption_version));
    KM_TRY(read_version_number(policy, "min_available_version", &request->min_available_version));
    int64_t period_ns = 0;
    KM_TRY(read_number(policy, "auto_rotate_period", INT64_MAX, &period_ns));
    request->rotation_period_seconds = (uint64_t)(period_ns / NS_PER_SECOND);
    return KM_SUCCESS;
}

static KM_RESULT find_entries(const km_json *backup, uint32_t first, uint32_t last, const km_json **entries) {
    const km_json *policy = km_json_get(backup, "policy");
    uint32_t archive_start = 0;
    KM_TRY(read_version_number(policy, "archive_min_version", &archive_start));
    uint64_t number = archive_start;
    KM_JSON_EACH(entry, km_json_get(km_json_get(backup, "archived_keys"), "keys")) {
        if (number >= first && number <= last)
            entries[number - first] = entry;
        number++;
    }

    // Vault itself uses the entries in policy.keys, so they replace those from the archive.
    KM_JSON_EACH(entry, km_json_get(policy, "keys")) {
        if (!km_span_to_u64(entry->name, &number) || number > last)
            return km_fail(KM_INVALID, "the backup is damaged: policy.keys names a version past the latest");
        if (number >= first)
            entries[number - first] = entry;
    }
    return KM_SUCCESS;
}

km_status km_vault_check_convergent_scheme(const km_json *scheme) {
    int64_t number = 0;
    if (!km_json_to_i64(scheme, &number) || number == 0) // The first scheme had no number yet.
        number = 1;
    if (number == CONVERGENT_SCHEME || number == CONVERGENT_SCHEME_BY_VERSION)
        return KM_SUCCESS;
    return km_fail(KM_UNSUPPORTED,
                   "Keymill does not support version %lld of Vault's convergent encryption, only version %d; encrypt "
                   "the data again under a new key",
                   (long long)number, CONVERGENT_SCHEME);
}

// A version's own scheme overrides its key's.
static KM_RESULT check_convergent_version(const km_json *policy, const km_json *entry) {
    int64_t own = 0;
    KM_TRY(read_number(entry, "convergent_version", INT32_MAX, &own));
    return km_vault_check_convergent_scheme(km_json_get(own ? entry : policy, "convergent_version"));
}

static KM_RESULT read_versions(const km_json *backup, km_arena *arena, km_vault_key *key) {
    Pb__ImportKeyRequest *request = key->request;
    uint32_t first = KM_MAX(request->min_available_version, 1), last = 0;
    KM_TRY(read_version_number(km_json_get(backup, "policy"), "latest_version", &last));
    if (last < first || last - first >= KM_MAX_KEY_VERSIONS)
        return km_fail(KM_INVALID, "the backup must hold from 1 to %d versions", KM_MAX_KEY_VERSIONS);

    request->n_versions = last - first + 1;
    request->versions = KM_ARENA_NEW(arena, Pb__ImportedVersion *, request->n_versions);
    key->entries = KM_ARENA_NEW(arena, const km_json *, request->n_versions);
    KM_TRY(find_entries(backup, first, last, key->entries));

    for (uint32_t i = 0; i < request->n_versions; i++) {
        if (!km_json_is(key->entries[i], KM_JSON_OBJECT))
            return km_fail(KM_INVALID, "the backup is damaged: it lacks version %u", first + i);
        if (request->convergent)
            KM_TRY(check_convergent_version(km_json_get(backup, "policy"), key->entries[i]));
        request->versions[i] = km_pb_new(arena, &pb__imported_version__descriptor);
        request->versions[i]->number = first + i;
        KM_TRY(read_number(key->entries[i], "creation_time", UINT32_MAX, &request->versions[i]->create_time));
    }
    return KM_SUCCESS;
}

km_status km_vault_key_from_backup(km_span base64, km_arena *arena, km_vault_key *out) {
    KM_AUTO(km_buffer) text = {0};
    const km_json *backup = NULL;
    KM_TRY(km_base64_decode(km_span_trim(base64), KM_BASE64, "backup", &text));
    KM_TRY(km_json_parse(km_buffer_span(&text), "backup", arena, &backup));

    km_vault_key key = {.request = km_pb_new(arena, &pb__import_key_request__descriptor)};
    KM_TRY(read_type(km_json_get(backup, "policy"), &key.type));
    key.request->type = key.type->name;
    KM_TRY(read_settings(km_json_get(backup, "policy"), key.request));
    KM_TRY(read_versions(backup, arena, &key));
    *out = key;
    return KM_SUCCESS;
}

km_status km_vault_key_start_wrapping(km_vault_key *key, EVP_PKEY *import_key, km_arena *arena) {
    KM_AUTO(km_buffer) shared = {0};
    key->one_time_key = KM_ARENA_NEW(arena, uint8_t, KM_ONE_TIME_KEY_BYTES);
    KM_TRY(km_import_share_key(import_key, km_hash_type_by_id(0), key->one_time_key, &shared));
    key->request->shared_wrapping_key = km_pb_bytes(km_arena_copy(arena, km_buffer_span(&shared)));
    return KM_SUCCESS;
}

static KM_RESULT wrap_into(const km_vault_key *key, km_span material, km_arena *arena, ProtobufCBinaryData *out) {
    KM_AUTO(km_buffer) wrapped = {0};
    KM_TRY(km_import_wrap_under(key->one_time_key, material, &wrapped));
    *out = km_pb_bytes(km_arena_copy(arena, km_buffer_span(&wrapped)));
    return KM_SUCCESS;
}

km_status km_vault_key_wrap(const km_vault_key *key, km_span material, km_span hmac_key_base64, km_arena *arena,
                            Pb__ImportedVersion *version) {
    KM_AUTO(km_buffer) hmac_key = {0};
    KM_TRY(km_base64_decode(hmac_key_base64, KM_BASE64, "HMAC key", &hmac_key));
    if (material.len > 0)
        KM_TRY(wrap_into(key, material, arena, &version->wrapped_key));
    if (hmac_key.len == 0)
        return KM_SUCCESS;
    return wrap_into(key, km_buffer_span(&hmac_key), arena, &version->wrapped_hmac_key);
}

km_status km_vault_key_take_public(const km_key_type *type, const km_json *entry, km_arena *arena,
                                   Pb__ImportedVersion *version) {
    KM_AUTO(km_buffer) der = {0};
    KM_TRY(type->family->read_vault_public_key(type, entry, &der));
    version->public_key_pem = km_public_pem(km_buffer_span(&der), arena);
    return KM_SUCCESS;
}

// Vault leaves out a field that has no value, or writes null or "".
static bool has_value(const km_json *entry, const char *name) {
    const km_json *value = km_json_get(entry, name);
    return value && value->kind != KM_JSON_NULL && (value->kind != KM_JSON_STRING || value->text.len > 0);
}

static bool is_only_public_key(const km_key_type *type, const km_json *entry) {
    bool has_private = has_value(entry, "key") || has_value(entry, "rsa_key") || has_value(entry, "ec_d");
    bool has_public = has_value(entry, "public_key") || has_value(entry, "rsa_public_key");
    return type->is_asymmetric && has_public && !has_private;
}

km_status km_vault_key_wrap_version(const km_vault_key *key, size_t index, km_arena *arena) {
    const km_json *entry = key->entries[index];
    Pb__ImportedVersion *version = key->request->versions[index];
    km_span hmac_key = {0};
    if (!key->type->is_own_hmac_key)
        hmac_key = km_json_string(km_json_get(entry, "hmac_key"));

    KM_AUTO(km_buffer) material = {0};
    km_status status = is_only_public_key(key->type, entry)
                           ? km_vault_key_take_public(key->type, entry, arena, version)
                           : key->type->family->read_vault_backup(key->type, entry, &material);
    if (status.code == KM_OK)
        status = km_vault_key_wrap(key, km_buffer_span(&material), hmac_key, arena, version);
    if (status.code != KM_OK)
        return km_fail(status.code, "version %u of the backup: %.200s", version->number, status.message);
    return KM_SUCCESS;
}
