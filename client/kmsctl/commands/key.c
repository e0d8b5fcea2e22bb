// kmsctl key: the life of a key.
#include <stdio.h>

#include "client/kmsctl/cli/attribute_words.h"
#include "client/kmsctl/cli/key_change.h"
#include "client/kmsctl/cli/key_tables.h"
#include "client/kmsctl/cli/labels.h"
#include "client/kmsctl/cli/recent_use.h"
#include "common/crypto/key_type.h"

static char type_help[1024];

// The table of options is constant, so the list of types that its help points to is written before main runs.
__attribute__((constructor)) static void list_key_types(void) {
    KM_AUTO(km_buffer) names = {0};
    km_key_types_list_native(&names);
    snprintf(type_help, sizeof type_help, "One of %s.", km_buffer_text(&names));
}

static const km_option create_options[] = {
    {"type", KM_OPTION_TEXT, "TYPE", "aes256-gcm96", .help = type_help},
    {"backend", KM_OPTION_TEXT, "software|pkcs11|cryptech", .help = "Where the key lives, if not in software."},
    {"group", KM_OPTION_TEXT, "NAME", .help = "The group of cards, when the backend has several."},
    {"adopt", KM_OPTION_TEXT, "URI", .help = "Take over this PKCS#11 object instead of generating a key."},
    {"derived", KM_OPTION_SWITCH, .help = "Derive a working key for each context."},
    {"convergent", KM_OPTION_SWITCH,
     .help = "Equal plaintexts and contexts give equal ciphertexts. Implies --derived."},
    {"exportable", KM_OPTION_SWITCH, .help = "Allow 'key export'. This cannot be changed later."},
    {"deletion-allowed", KM_OPTION_SWITCH, .help = "Allow 'key delete'."},
    {"size", KM_OPTION_NUMBER, "BYTES", .help = "The size of a key of type hmac.", .min = 32, .max = 512},
    {"rotation-period", KM_OPTION_DURATION, "TIME", .help = "Rotate this often, such as 90d."},
    KM_LABEL_OPTION("A label."),
    {"attribute", KM_OPTION_REPEATED, "NAME=VALUE", .help = "An attribute, such as Name or x-Owner."},
    {0},
};

static KM_RESULT create(km_cli *cli) {
    Pb__CreateKeyRequest request = PB__CREATE_KEY_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.type = km_options_text(cli->options, "type");
    request.backend = km_cli_text(cli, "backend");
    request.group = km_cli_text(cli, "group");
    request.adopt_object = km_cli_text(cli, "adopt");
    request.convergent = km_cli_given(cli, "convergent");
    request.derived = request.convergent || km_cli_given(cli, "derived");
    request.exportable = km_cli_given(cli, "exportable");
    request.deletion_allowed = km_cli_given(cli, "deletion-allowed");
    request.size_bytes = (uint32_t)km_options_number(cli->options, "size");
    request.rotation_period_seconds = km_cli_seconds(cli, "rotation-period");
    KM_TRY(km_labels_set(cli, km_options_list(cli->options, "label"), &request, "labels"));
    KM_TRY(km_attributes_from_options(cli, &request.attributes, &request.n_attributes));

    Pb__CreateKeyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_CREATE_KEY, &request, &response));
    km_cli_done(cli, response, "Created the %s key '%s'.", response->key->type, response->key->name);
    return KM_SUCCESS;
}

static KM_RESULT describe(km_cli *cli) {
    Pb__DescribeKeyRequest request = PB__DESCRIBE_KEY_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    Pb__DescribeKeyResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_DESCRIBE_KEY, &request, &response));
    km_key_print(cli, response->key);
    return KM_SUCCESS;
}

static const km_option list_options[] = {
    {"prefix", KM_OPTION_TEXT, "TEXT", .help = "Only names that begin so."},
    {"contains", KM_OPTION_TEXT, "TEXT", .help = "Only names that have this text in them, in either case."},
    KM_LABEL_OPTION("Only keys with this label."),
    {"deleted", KM_OPTION_SWITCH, .help = "List deleted and destroyed keys instead."},
    {"objects", KM_OPTION_SWITCH, .help = "Only objects, such as KMIP clients make, with their kinds and Names."},
    {"unused-for", KM_OPTION_DURATION, "TIME", .help = "Only keys that nothing has used for this long.", .min = 1000},
    {0},
};

static KM_RESULT list(km_cli *cli) {
    Pb__ListKeysRequest request = PB__LIST_KEYS_REQUEST__INIT;
    request.prefix = km_cli_text(cli, "prefix");
    request.name_contains = km_cli_text(cli, "contains");
    request.deleted = km_cli_given(cli, "deleted");
    request.unused_seconds = km_cli_seconds(cli, "unused-for");
    KM_TRY(km_labels_set(cli, km_options_list(cli->options, "label"), &request, "labels"));

    km_listing listing = km_key_listing(&request, km_cli_given(cli, "objects"));
    return km_listing_print(cli, &listing, &request);
}

static const km_option rotate_options[] = {
    {"announce", KM_OPTION_DURATION, "TIME",
     .help = "List the new version at once, but make it primary only after this long."},
    {0},
};

static KM_RESULT rotate(km_cli *cli) {
    Pb__RotateKeyRequest request = PB__ROTATE_KEY_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.announce_seconds = km_cli_seconds(cli, "announce");
    Pb__RotateKeyResponse *response;
    KM_TRY(km_cli_change_key(cli, KM_METHOD_ROTATE_KEY, &request, &request.omit_versions, &response));

    const Pb__Key *key = response->key;
    if (key->promote_time)
        km_cli_done(cli, response, "Version %u of '%s' is announced, and becomes primary at %s.", key->latest_version,
                    request.key, km_cli_time(cli, key->promote_time));
    else
        km_cli_done(cli, response, "'%s' is now at version %u.", request.key, key->primary_version);
    if (key->published && !key->promote_time)
        km_cli_say("Verifiers refuse its signatures until they fetch the JWKS again. --announce avoids that.");
    return KM_SUCCESS;
}

static KM_RESULT send_update(km_cli *cli, Pb__UpdateKeyRequest *request, const char *verb) {
    request->key = km_cli_operand(cli, 0);
    Pb__UpdateKeyResponse *response;
    KM_TRY(km_cli_change_key(cli, KM_METHOD_UPDATE_KEY, request, &request->omit_versions, &response));
    km_cli_done(cli, response, "%s '%s'.", verb, request->key);
    return KM_SUCCESS;
}

static KM_RESULT set_enabled(km_cli *cli, bool enabled) {
    Pb__UpdateKeyRequest request = PB__UPDATE_KEY_REQUEST__INIT;
    request.enabled_change_case = PB__UPDATE_KEY_REQUEST__ENABLED_CHANGE_ENABLED;
    request.enabled = enabled;
    return send_update(cli, &request, enabled ? "Enabled" : "Disabled");
}

static KM_RESULT enable(km_cli *cli) {
    return set_enabled(cli, true);
}

static KM_RESULT disable(km_cli *cli) {
    return set_enabled(cli, false);
}

static const km_option update_options[] = {
    {"min-decryption-version", KM_OPTION_NUMBER, "N", .help = "Older versions stop decrypting and verifying.",
     .max = UINT32_MAX},
    {"min-encryption-version", KM_OPTION_NUMBER, "N", .help = "Older versions stop encrypting and signing.",
     .max = UINT32_MAX},
    {"rotation-period", KM_OPTION_DURATION, "TIME", .help = "Rotate this often. 0 turns it off."},
    {"deletion-allowed", KM_OPTION_SWITCH, .help = "Allow 'key delete'; --no-deletion-allowed forbids it."},
    {"publish", KM_OPTION_SWITCH, .help = "Serve its JWKS to anyone at /jwks/NAMESPACE/NAME; --no-publish ends that."},
    {"set-attribute", KM_OPTION_REPEATED, "NAME=VALUE",
     .help = "Give an attribute, such as Name or x-Owner, this value."},
    {"add-attribute", KM_OPTION_REPEATED, "NAME=VALUE", .help = "Give an attribute one more value."},
    {"remove-attribute", KM_OPTION_REPEATED, "NAME[=VALUE]", .help = "Remove an attribute, or one of its values."},
    {0},
};

static KM_RESULT update(km_cli *cli) {
    const km_options *options = cli->options;
    Pb__UpdateKeyRequest request = PB__UPDATE_KEY_REQUEST__INIT;
    request.min_decryption_version = (uint32_t)km_options_number(options, "min-decryption-version");
    request.min_encryption_version = (uint32_t)km_options_number(options, "min-encryption-version");
    request.rotation_period_seconds = km_cli_seconds(cli, "rotation-period");
    request.deletion_allowed = km_options_switch(options, "deletion-allowed");
    request.published = km_options_switch(options, "publish");

    if (km_options_given(options, "min-decryption-version"))
        request.min_decryption_version_change_case =
            PB__UPDATE_KEY_REQUEST__MIN_DECRYPTION_VERSION_CHANGE_MIN_DECRYPTION_VERSION;
    if (km_options_given(options, "min-encryption-version"))
        request.min_encryption_version_change_case =
            PB__UPDATE_KEY_REQUEST__MIN_ENCRYPTION_VERSION_CHANGE_MIN_ENCRYPTION_VERSION;
    if (km_options_given(options, "rotation-period"))
        request.rotation_period_change_case = PB__UPDATE_KEY_REQUEST__ROTATION_PERIOD_CHANGE_ROTATION_PERIOD_SECONDS;
    if (km_options_given(options, "deletion-allowed"))
        request.deletion_allowed_change_case = PB__UPDATE_KEY_REQUEST__DELETION_ALLOWED_CHANGE_DELETION_ALLOWED;
    if (km_options_given(options, "publish"))
        request.published_change_case = PB__UPDATE_KEY_REQUEST__PUBLISHED_CHANGE_PUBLISHED;

    KM_TRY(km_attribute_edits_from_options(cli, &request.attribute_edits, &request.n_attribute_edits));
    if (protobuf_c_message_get_packed_size(&request.base) == 0)
        return km_cli_misuse(cli, "say what to change; 'kmsctl key update --help' lists the settings");
    return send_update(cli, &request, "Updated");
}

static const km_option label_options[] = {
    {"remove", KM_OPTION_REPEATED, "NAME", .help = "Remove this label."},
    {0},
};

static KM_RESULT label(km_cli *cli) {
    Pb__UpdateKeyRequest request = PB__UPDATE_KEY_REQUEST__INIT;
    KM_TRY(km_labels_set(cli, km_options_operands(cli->options) + 1, &request, "set_labels"));
    km_cli_strings(cli, "remove", &request.remove_labels, &request.n_remove_labels);
    if (request.n_set_labels + request.n_remove_labels == 0)
        return km_cli_misuse(cli, "give labels as NAME=VALUE, or --remove NAME");
    return send_update(cli, &request, "Labelled");
}

static const km_option trim_options[] = {
    {"min-available-version", KM_OPTION_NUMBER, "N", .help = "The oldest version to keep.", .min = 1, .max = UINT32_MAX,
     .required = true},
    {0},
};

static KM_RESULT trim(km_cli *cli) {
    Pb__TrimKeyRequest request = PB__TRIM_KEY_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.min_available_version = (uint32_t)km_options_number(cli->options, "min-available-version");
    km_cli_warn_of_recent_use(cli, request.key, request.min_available_version);
    KM_TRY(km_cli_confirm(cli, "This destroys the versions of '%s' below %u after a waiting period.", request.key,
                          request.min_available_version));
    Pb__TrimKeyResponse *response;
    KM_TRY(km_cli_trim_key(cli, request, &response));

    const Pb__Key *key = response->key;
    if (key->n_trims == 0)
        km_cli_done(cli, response, "'%s' has no versions below %u, and none can be brought back.", request.key,
                    request.min_available_version);
    else
        km_cli_done(cli, response, "Trimmed. Until %s, 'kmsctl key untrim %s' brings back versions %u to %u.",
                    km_cli_time(cli, key->trims[key->n_trims - 1]->destroy_time), request.key,
                    key->trims[key->n_trims - 1]->first_version, key->trims[key->n_trims - 1]->last_version);
    return KM_SUCCESS;
}

static const km_option untrim_options[] = {
    {"min-available-version", KM_OPTION_NUMBER, "N", .help = "The oldest version to bring back, if not all that wait.",
     .min = 1, .max = UINT32_MAX},
    {0},
};

static KM_RESULT untrim(km_cli *cli) {
    Pb__UntrimKeyRequest request = PB__UNTRIM_KEY_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.min_available_version = (uint32_t)km_options_number(cli->options, "min-available-version");
    Pb__UntrimKeyResponse *response;
    KM_TRY(km_cli_change_key(cli, KM_METHOD_UNTRIM_KEY, &request, &request.omit_versions, &response));
    uint32_t oldest = KM_MAX(response->key->min_available_version, 1);
    km_cli_done(cli, response,
                "'%s' starts at version %u again. To decrypt and verify with it, run "
                "'kmsctl key update %s --min-decryption-version %u'.",
                request.key, oldest, request.key, oldest);
    return KM_SUCCESS;
}

static KM_RESULT delete_key(km_cli *cli) {
    Pb__DeleteKeyRequest request = PB__DELETE_KEY_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    km_cli_warn_of_recent_use(cli, request.key, UINT32_MAX);
    KM_TRY(km_cli_confirm(cli, "This stops all use of '%s', and destroys it after a waiting period.", request.key));
    Pb__DeleteKeyResponse *response;
    KM_TRY(km_cli_change_key(cli, KM_METHOD_DELETE_KEY, &request, &request.omit_versions, &response));
    km_cli_done(cli, response, "Deleted. Until %s, 'kmsctl key undelete %s' brings it back.",
                km_cli_time(cli, response->key->destroy_time), request.key);
    return KM_SUCCESS;
}

static const km_option undelete_options[] = {
    {"id", KM_OPTION_TEXT, "ID", .help = "Which of the deleted keys of that name, if not the last."},
    {0},
};

static KM_RESULT undelete(km_cli *cli) {
    Pb__UndeleteKeyRequest request = PB__UNDELETE_KEY_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.id = km_cli_text(cli, "id");
    Pb__UndeleteKeyResponse *response;
    KM_TRY(km_cli_change_key(cli, KM_METHOD_UNDELETE_KEY, &request, &request.omit_versions, &response));
    km_cli_done(cli, response, "'%s' is back, and %s.", request.key, km_key_state_name(response->key->state));
    return KM_SUCCESS;
}

const km_command km_key_commands[] = {
    {.name = "key create",
     .summary = "Make a key.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key create orders --type aes256-gcm96 --rotation-period 90d",
     .traits = KM_CLI_RPC,
     .options = create_options,
     .run = create},
    {.name = "key describe",
     .summary = "Show a key's settings, versions and trims.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key describe orders",
     .traits = KM_CLI_RPC,
     .run = describe},
    {.name = "key list",
     .summary = "List keys.",
     .example = "kmsctl key list --label team=payments",
     .traits = KM_CLI_RPC,
     .options = list_options,
     .run = list},
    {.name = "key rotate",
     .summary = "Add a version and make it primary.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key rotate orders",
     .traits = KM_CLI_RPC,
     .options = rotate_options,
     .run = rotate},
    {.name = "key disable",
     .summary = "Stop all use of a key until it is enabled.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key disable orders",
     .traits = KM_CLI_RPC,
     .run = disable},
    {.name = "key enable",
     .summary = "Allow a disabled key's use again.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key enable orders",
     .traits = KM_CLI_RPC,
     .run = enable},
    {.name = "key update",
     .summary = "Change a key's settings or attributes.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key update orders --min-decryption-version 3",
     .traits = KM_CLI_RPC,
     .options = update_options,
     .run = update},
    {.name = "key label",
     .summary = "Set or remove labels.",
     .operands = "NAME [LABEL=VALUE...]",
     .min_operands = 1,
     .max_operands = 256,
     .example = "kmsctl key label orders team=payments --remove owner",
     .traits = KM_CLI_RPC,
     .options = label_options,
     .run = label},
    {.name = "key trim",
     .summary = "Remove a key's old versions. They can be brought back for a while.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key trim orders --min-available-version 3",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .options = trim_options,
     .run = trim},
    {.name = "key untrim",
     .summary = "Bring back trimmed versions.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key untrim orders",
     .traits = KM_CLI_RPC,
     .options = untrim_options,
     .run = untrim},
    {.name = "key delete",
     .summary = "Delete a key. It can be brought back for a while.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key update orders --deletion-allowed && kmsctl key delete orders",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .run = delete_key},
    {.name = "key undelete",
     .summary = "Bring back a deleted key.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key undelete orders",
     .traits = KM_CLI_RPC,
     .options = undelete_options,
     .run = undelete},
    {0},
};
