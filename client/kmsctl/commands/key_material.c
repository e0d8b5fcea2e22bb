// kmsctl key public, export and import: key material that leaves or enters the cluster.
#include <openssl/pem.h>
#include <unistd.h>

#include "client/kmsctl/cli/key_change.h"
#include "client/kmsctl/cli/labels.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/data/data_verb.h"
#include "client/kmsctl/formats/key_file/key_file.h"
#include "common/crypto/import_wrap.h"
#include "common/crypto/openssl.h"
#include "common/crypto/pkcs8_import.h"
#include "common/crypto/public_pem.h"
#include "common/formats/encoding.h"
#include "common/system/file.h"

static const km_option public_options[] = {
    KM_KEY_VERSION_OPTION("This version, not the primary one."),
    {"jwks", KM_OPTION_SWITCH, .help = "Print a JSON Web Key Set of the versions that verify."},
    {0},
};

static KM_RESULT show_public(km_cli *cli) {
    Pb__GetPublicKeyRequest request = PB__GET_PUBLIC_KEY_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.key_version = (uint32_t)km_options_number(cli->options, "key-version");
    Pb__GetPublicKeyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_GET_PUBLIC_KEY, &request, &response));
    if (km_cli_given(cli, "jwks") && !response->jwks[0])
        return km_fail(
            KM_INVALID,
            "an ML-KEM key, or an object that Keymill only stores, has no JSON Web Key Set; leave out --jwks");
    if (!km_cli_json(cli, response))
        km_cli_write_line(km_span_trim(km_span_of(km_cli_given(cli, "jwks") ? response->jwks : response->pem)));
    return KM_SUCCESS;
}

static const km_option export_options[] = {
    KM_KEY_VERSION_OPTION("This version, not the primary one."),
    {"hmac-key", KM_OPTION_SWITCH, .help = "The version's HMAC key instead."},
    {"raw", KM_OPTION_SWITCH, .help = "Bytes or DER, not base64 or PEM."},
    {"out", KM_OPTION_TEXT, "FILE", .help = "Write a new owner-only file, not standard output."},
    {0},
};

// NULL for material that is not DER. Only an object exports a public key.
static const char *pem_label_of(const km_key_type *type, km_span material) {
    if (!type->is_asymmetric)
        return type->pem_label;
    return km_pkcs8_recognize(material) ? PEM_STRING_PKCS8INF : PEM_STRING_PUBLIC;
}

static KM_RESULT export_key(km_cli *cli) {
    const char *path = km_options_text(cli->options, "out");
    if (km_cli_wants_json(cli) && (path || km_cli_given(cli, "raw")))
        return km_cli_misuse(cli, "--json goes with neither --out nor --raw");

    Pb__ExportKeyRequest request = PB__EXPORT_KEY_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.key_version = (uint32_t)km_options_number(cli->options, "key-version");
    request.hmac_key = km_cli_given(cli, "hmac-key");
    Pb__ExportKeyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_EXPORT_KEY, &request, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;
    const km_key_type *type;
    KM_TRY(km_key_type_find(km_span_of(response->type), &type));

    const char *label = request.hmac_key ? NULL : pem_label_of(type, km_pb_span(response->material));
    KM_AUTO(km_buffer) output = {0};
    if (km_cli_given(cli, "raw")) {
        km_buffer_append(&output, km_pb_span(response->material));
    } else if (label) {
        km_buffer_append_text(&output, km_pem_encode(label, km_pb_span(response->material), &cli->arena));
    } else {
        km_base64_encode(km_pb_span(response->material), KM_BASE64, &output);
        km_buffer_append_byte(&output, '\n');
    }
    if (path)
        return km_file_write(path, km_buffer_span(&output), 0600, false);
    km_cli_write(km_buffer_span(&output));
    return KM_SUCCESS;
}

// clang-format off
#define KEY_FILE_OPTIONS \
    {"in", KM_OPTION_TEXT, "FILE", .help = "PEM, DER, PKCS#12, bytes, hex, base64 or Vault's export. - is standard input.", \
     .required = true}, \
    {"format", KM_OPTION_TEXT, "auto|raw|text|hex|base64", .help = "How a symmetric key or a bare seed is written."}, \
    {"public", KM_OPTION_SWITCH, .help = "The file has only a public key or a certificate, to verify or encrypt with."}, \
    {"passphrase", KM_OPTION_TEXT, .help = "The passphrase of an encrypted key.", .secret = true}
// clang-format on

static KM_RESULT read_key_file(km_cli *cli, const km_key_type *type, km_key_file *out) {
    const char *path = km_options_text(cli->options, "in");
    size_t format;
    KM_TRY(km_cli_choice(cli, "format", km_key_format_names, &format));
    bool public_only = km_cli_given(cli, "public");
    if (public_only && format != KM_KEY_AUTO)
        return km_cli_misuse(cli, "--public takes no --format");
    km_span bytes;
    KM_TRY(km_data_read_file(cli, path, KM_MAX_KEY_FILE_BYTES, &bytes));

    km_key_file_hints hints = {.type = type,
                               .format = (km_key_format)format,
                               .passphrase = km_options_text(cli->options, "passphrase"),
                               .public_only = public_only};
    km_status status = km_key_file_parse(bytes, &hints, out);
    if (status.code == KM_UNAUTHENTICATED && !hints.passphrase && isatty(STDIN_FILENO)) {
        enum { ROOM = 1024 };
        char *typed = KM_ARENA_NEW(&cli->arena, char, ROOM);
        hints.passphrase = EVP_read_pw_string(typed, ROOM - 1, "Passphrase: ", 0) == 0 ? typed : NULL;
        status = km_key_file_parse(bytes, &hints, out);
    }
    if (status.code != KM_OK)
        return km_fail(status.code, "%.64s %s", strcmp(path, "-") == 0 ? "standard input" : path, status.message);

    if (out->read_as)
        km_cli_say("Read the key as %s: %zu bytes.", out->read_as, out->material.len);
    for (km_span notes = km_buffer_span(&out->notes); notes.len > 0;) {
        km_span line = km_span_split(&notes, '\n');
        km_cli_say("%.*s", (int)line.len, (const char *)line.data);
    }
    return KM_SUCCESS;
}

// Only the cluster's workers can open the result.
static KM_RESULT wrap_for_cluster(km_cli *cli, const km_key_file *key, ProtobufCBinaryData *out) {
    Pb__GetImportKeyRequest request = PB__GET_IMPORT_KEY_REQUEST__INIT;
    Pb__GetImportKeyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_GET_IMPORT_KEY, &request, &response));
    KM_OPENSSL(EVP_PKEY) import_key = NULL;
    KM_TRY(km_import_key_from_pem(km_span_of(response->pem), &import_key));
    KM_AUTO(km_buffer) wrapped = {0};
    KM_TRY(km_import_wrap(import_key, km_hash_type_by_id(0), km_buffer_span(&key->material), &wrapped));
    *out = km_pb_bytes(km_arena_copy(&cli->arena, km_buffer_span(&wrapped)));
    return KM_SUCCESS;
}

// Fills one of the two.
static KM_RESULT put_material(km_cli *cli, const km_key_file *key, ProtobufCBinaryData *wrapped_key,
                              const char **public_key_pem) {
    if (!km_cli_given(cli, "public"))
        return wrap_for_cluster(cli, key, wrapped_key);
    *public_key_pem = km_public_pem(km_buffer_span(&key->material), &cli->arena);
    return KM_SUCCESS;
}

static const km_option import_options[] = {
    {"type", KM_OPTION_TEXT, "TYPE", .help = "As for 'key create'. A private key's file can tell it."},
    KEY_FILE_OPTIONS,
    {"derived", KM_OPTION_SWITCH, .help = "Derive a working key for each context."},
    {"convergent", KM_OPTION_SWITCH, .help = "As for 'key create'. Implies --derived."},
    {"exportable", KM_OPTION_SWITCH, .help = "Allow 'key export'. This cannot be changed later."},
    {"rotation-allowed", KM_OPTION_SWITCH, .help = "Allow 'key rotate', which adds generated versions."},
    {"deletion-allowed", KM_OPTION_SWITCH, .help = "Allow 'key delete'."},
    {"rotation-period", KM_OPTION_DURATION, "TIME", .help = "Rotate this often. Needs --rotation-allowed."},
    KM_LABEL_OPTION("A label."),
    {0},
};

static KM_RESULT import_key(km_cli *cli) {
    const km_key_type *type = NULL;
    if (km_cli_given(cli, "type"))
        KM_TRY(km_key_type_find_native(km_span_of(km_options_text(cli->options, "type")), &type));
    KM_AUTO(km_key_file) key = {0};
    KM_TRY(read_key_file(cli, type, &key));

    Pb__ImportedVersion version = PB__IMPORTED_VERSION__INIT, *versions[] = {&version};
    Pb__ImportKeyRequest request = PB__IMPORT_KEY_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.type = key.type->name;
    request.versions = versions;
    request.n_versions = 1;
    request.convergent = km_cli_given(cli, "convergent");
    request.derived = request.convergent || km_cli_given(cli, "derived");
    request.exportable = km_cli_given(cli, "exportable");
    request.rotation_allowed = km_cli_given(cli, "rotation-allowed");
    request.deletion_allowed = km_cli_given(cli, "deletion-allowed");
    request.rotation_period_seconds = km_cli_seconds(cli, "rotation-period");
    KM_TRY(km_labels_set(cli, km_options_list(cli->options, "label"), &request, "labels"));
    KM_TRY(put_material(cli, &key, &version.wrapped_key, &version.public_key_pem));

    Pb__ImportKeyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_IMPORT_KEY, &request, &response));
    km_cli_done(cli, response, "Imported the %s key '%s'.", request.type, request.key);
    return KM_SUCCESS;
}

static const km_option import_version_options[] = {
    KEY_FILE_OPTIONS,
    KM_KEY_VERSION_OPTION("Give this version, which is only a public key, its private key."),
    {0},
};

static KM_RESULT import_version(km_cli *cli) {
    Pb__DescribeKeyRequest describe = PB__DESCRIBE_KEY_REQUEST__INIT;
    Pb__ImportKeyVersionRequest request = PB__IMPORT_KEY_VERSION_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.key_version = (uint32_t)km_options_number(cli->options, "key-version");
    describe.key = request.key;
    Pb__DescribeKeyResponse *described;
    KM_TRY(km_cli_call(cli, KM_METHOD_DESCRIBE_KEY, &describe, &described));
    const km_key_type *type;
    KM_TRY(km_key_type_find(km_span_of(described->key->type), &type));
    KM_AUTO(km_key_file) key = {0};
    KM_TRY(read_key_file(cli, type, &key));
    KM_TRY(put_material(cli, &key, &request.wrapped_key, &request.public_key_pem));
    Pb__ImportKeyVersionResponse *response;
    KM_TRY(km_cli_change_key(cli, KM_METHOD_IMPORT_KEY_VERSION, &request, &request.omit_versions, &response));
    if (request.key_version || response->key->latest_version == described->key->latest_version)
        km_cli_done(cli, response, "Version %u of '%s' now has its private key.",
                    request.key_version ?: response->key->latest_version, request.key);
    else
        km_cli_done(cli, response, "'%s' is now at version %u.", request.key, response->key->primary_version);
    return KM_SUCCESS;
}

const km_command km_key_material_commands[] = {
    {.name = "key public",
     .summary = "Print a key's public half as PEM.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key public releases > releases.pem",
     .traits = KM_CLI_RPC,
     .options = public_options,
     .run = show_public},
    {.name = "key export",
     .summary = "Print an exportable key: PKCS#8 PEM, or base64.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key export legacy --out legacy.pem",
     .traits = KM_CLI_RPC,
     .options = export_options,
     .run = export_key},
    {.name = "key import",
     .summary = "Make a key from a file. It travels wrapped.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key import releases --type ecdsa-p256 --in signing.pem",
     .traits = KM_CLI_RPC,
     .options = import_options,
     .run = import_key},
    {.name = "key import-version",
     .summary = "Add a file's key as the next version of an imported key.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key import-version releases --in signing-2.pem",
     .traits = KM_CLI_RPC,
     .options = import_version_options,
     .run = import_version},
    {0},
};
