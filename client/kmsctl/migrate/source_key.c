#include "client/kmsctl/migrate/source_key.h"

#include "common/base/clock.h"
#include "common/base/limits.h"
#include "common/base/name.h"
#include "common/crypto/key_family.h"
#include "common/formats/moment.h"

static bool is_set(const km_source_key *key, const char *name) {
    return km_json_true(km_json_get(key->description, name));
}

static uint32_t number_of(const km_source_key *key, const char *name) {
    int64_t number = 0;
    return km_json_to_i64(km_json_get(key->description, name), &number) && number > 0 ? (uint32_t)number : 0;
}

km_status km_source_key_read(km_vault *vault, const char *name, const char *keymill_name, km_arena *arena,
                             km_source_key *out) {
    km_source_key key = {.vault = vault, .arena = arena, .name = name, .keymill_name = keymill_name};
    KM_TRY(km_name_check(km_span_of(name), "key"));
    KM_TRY(km_name_check(km_span_of(keymill_name), "key"));
    KM_TRY(km_vault_get(vault, km_arena_printf(arena, "keys/%s", name), arena, &key.description));

    km_span type = km_json_string(km_json_get(key.description, "type"));
    if (km_key_type_find_native(type, &key.type).code != KM_OK)
        return km_fail(KM_UNSUPPORTED, "Keymill does not support the key type '%.*s'", KM_SHOW(type));
    key.convergent = is_set(&key, "convergent_encryption");
    if (key.convergent)
        KM_TRY(km_vault_check_convergent_scheme(km_json_get(key.description, "convergent_encryption_version")));
    key.derived = is_set(&key, "derived");
    if (key.derived && !km_span_is(km_json_string(km_json_get(key.description, "kdf")), "hkdf_sha256"))
        return km_fail(KM_UNSUPPORTED, "Keymill does not support this key's derivation, which is older than HKDF");

    // Keymill reads OpenBao's export of an ML-DSA key, but not its backup.
    key.has_backup = is_set(&key, "allow_plaintext_backup") && key.type->family->read_vault_backup;
    key.latest_version = number_of(&key, "latest_version");
    key.min_decryption_version = number_of(&key, "min_decryption_version") ?: 1;
    key.min_encryption_version = number_of(&key, "min_encryption_version");
    key.min_available_version = number_of(&key, "min_available_version");
    key.rotation_period_seconds = number_of(&key, "auto_rotate_period");
    uint32_t most_versions = km_key_type_max_versions(key.type->name);
    if (key.latest_version - km_source_key_first_version(&key) >= most_versions)
        return km_fail(KM_UNSUPPORTED,
                       "a key in Keymill has from 1 to %u versions. Trimming in Vault is final, so first rewrap all "
                       "data of the versions that would go",
                       most_versions);
    *out = key;
    return KM_SUCCESS;
}

km_status km_source_key_check_exportable(const km_source_key *key) {
    if (is_set(key, "exportable"))
        return KM_SUCCESS;
    return km_fail(KM_PRECONDITION,
                   "it is not exportable; set exportable=true and allow_plaintext_backup=true in its config in Vault, "
                   "which cannot be undone");
}

uint32_t km_source_key_first_version(const km_source_key *key) {
    return key->has_backup ? KM_MAX(key->min_available_version, 1) : key->min_decryption_version;
}

static KM_RESULT take_backup(const km_source_key *key, EVP_PKEY *import_key, Pb__ImportKeyRequest **out) {
    const km_json *data = NULL;
    km_vault_key backup;
    KM_TRY(km_vault_get(key->vault, km_arena_printf(key->arena, "backup/%s", key->name), key->arena, &data));
    KM_TRY(km_vault_key_from_backup(km_json_string(km_json_get(data, "backup")), key->arena, &backup));
    KM_TRY(km_vault_key_start_wrapping(&backup, import_key, key->arena));
    for (size_t i = 0; i < backup.request->n_versions; i++)
        KM_TRY(km_vault_key_wrap_version(&backup, i, key->arena));
    backup.request->key = key->keymill_name;
    *out = backup.request;
    return KM_SUCCESS;
}

static KM_RESULT export_versions(const km_source_key *key, const char *kind, const km_json **versions) {
    const km_json *data = NULL;
    KM_TRY(km_vault_get(key->vault, km_arena_printf(key->arena, "export/%s/%s", kind, key->name), key->arena, &data));
    *versions = km_json_get(data, "keys");
    return KM_SUCCESS;
}

// A symmetric version is shown as Unix seconds, and any other as an object with RFC 3339 text. 0 if it is neither.
static int64_t create_time_of(const km_json *version) {
    int64_t seconds = 0;
    if (km_json_to_i64(version, &seconds))
        return seconds;
    int64_t us = 0;
    km_span text = km_json_string(km_json_get(version, "creation_time"));
    return km_moment_parse_date(text, &us).code == KM_OK ? us / KM_US_PER_SECOND : 0;
}

static Pb__ImportKeyRequest *request_from_description(const km_source_key *key) {
    Pb__ImportKeyRequest *request = km_pb_new(key->arena, &pb__import_key_request__descriptor);
    uint32_t first = km_source_key_first_version(key);
    request->key = key->keymill_name;
    request->type = key->type->name;
    request->derived = key->derived;
    request->convergent = key->convergent;
    request->exportable = true;
    request->deletion_allowed = is_set(key, "deletion_allowed");
    request->migrated = !is_set(key, "imported_key");
    request->rotation_allowed = request->migrated || is_set(key, "imported_key_allow_rotation");
    request->rotation_period_seconds = key->rotation_period_seconds;
    request->min_decryption_version = key->min_decryption_version;
    request->min_encryption_version = key->min_encryption_version;
    request->min_available_version = first > 1 ? first : key->min_available_version;
    request->n_versions = key->latest_version - first + 1;
    request->versions = KM_ARENA_NEW(key->arena, Pb__ImportedVersion *, request->n_versions);
    return request;
}

static KM_RESULT take_export(const km_source_key *key, EVP_PKEY *import_key, Pb__ImportKeyRequest **out) {
    if (!key->type->family->read_vault_export)
        return km_fail(KM_UNSUPPORTED, "Keymill cannot read Vault's export of a key of type %s", key->type->name);
    const km_json *materials = NULL, *hmac_keys = NULL;
    if (key->type->is_own_hmac_key) {
        KM_TRY(export_versions(key, "hmac-key", &materials));
    } else {
        KM_TRY(export_versions(key, key->type->uses & KM_USE_ENCRYPT ? "encryption-key" : "signing-key", &materials));
        KM_TRY(export_versions(key, "hmac-key", &hmac_keys));
    }

    Pb__ImportKeyRequest *request = request_from_description(key);
    km_vault_key exported = {.type = key->type, .request = request};
    KM_TRY(km_vault_key_start_wrapping(&exported, import_key, key->arena));
    for (uint32_t i = 0; i < request->n_versions; i++) {
        Pb__ImportedVersion *version = km_pb_new(key->arena, &pb__imported_version__descriptor);
        request->versions[i] = version;
        version->number = km_source_key_first_version(key) + i;
        const char *number = km_arena_printf(key->arena, "%u", version->number);
        const km_json *described = km_json_get(km_json_get(key->description, "keys"), number);
        version->create_time = create_time_of(described);

        // Vault exports "" for a version that is only a public key.
        const km_json *text = km_json_get(materials, number);
        KM_AUTO(km_buffer) material = {0};
        if (key->type->is_asymmetric && km_json_is(text, KM_JSON_STRING) && text->text.len == 0)
            KM_TRY(km_vault_key_take_public(key->type, described, key->arena, version));
        else
            KM_TRY(key->type->family->read_vault_export(key->type, km_json_string(text), &material));
        KM_TRY(km_vault_key_wrap(&exported, km_buffer_span(&material), km_json_string(km_json_get(hmac_keys, number)),
                                 key->arena, version));
    }
    *out = request;
    return KM_SUCCESS;
}

km_status km_source_key_take(const km_source_key *key, EVP_PKEY *import_key, Pb__ImportKeyRequest **out) {
    return key->has_backup ? take_backup(key, import_key, out) : take_export(key, import_key, out);
}
