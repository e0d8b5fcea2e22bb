// kmsctl key activate and key revoke: the state of an object.
#include "client/kmsctl/cli/moment_option.h"
#include "client/kmsctl/cli/output.h"
#include "common/base/clock.h"
#include "common/objects/object_life.h"

static KM_RESULT set_state(km_cli *cli, Pb__ObjectState state, km_attributes attributes) {
    Pb__SetObjectStateRequest request = PB__SET_OBJECT_STATE_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.state = state;
    KM_ATTRIBUTES_PUT(&request, attributes);
    Pb__SetObjectStateResponse *response;
    km_status status = km_cli_call(cli, KM_METHOD_SET_OBJECT_STATE, &request, &response);
    if (status.code == KM_NOT_FOUND)
        return km_fail(
            KM_NOT_FOUND,
            "no object named '%s'; a key that is not an object has only 'kmsctl key disable' and 'key enable'",
            request.key);
    KM_TRY(status);
    km_cli_done(cli, response, "'%s' is now %s.", request.key, km_object_state_text(response->key->object_state));
    return KM_SUCCESS;
}

static KM_RESULT activate(km_cli *cli) {
    return set_state(cli, PB__OBJECT_STATE__OBJECT_STATE_ACTIVE, (km_attributes){0});
}

static const km_option revoke_options[] = {
    {"reason", KM_OPTION_TEXT, "REASON",
     .help = "unspecified, key-compromise, ca-compromise, affiliation-changed, superseded, cessation-of-operation or "
             "privilege-withdrawn."},
    {"message", KM_OPTION_TEXT, "TEXT", .help = "A note to keep with the reason."},
    {"compromised-at", KM_OPTION_TEXT, "TIME",
     .help = "When the compromise happened, such as 2025-01-31, or 24h for a day ago."},
    {0},
};

static KM_RESULT read_reason(km_cli *cli, Pb__Attribute **out) {
    // In the order of KMIP's codes.
    static const char *const reasons[] = {
        "unspecified", "key-compromise",         "ca-compromise",       "affiliation-changed",
        "superseded",  "cessation-of-operation", "privilege-withdrawn", NULL};
    size_t place = 0;
    KM_TRY(km_cli_choice(cli, "reason", reasons, &place));
    km_arena *arena = &cli->arena;
    *out = km_attribute_new(arena, KM_TAG_REVOCATION_REASON, NULL);
    km_attribute_add_number(arena, *out, KM_TAG_REVOCATION_REASON_CODE, KM_TTLV_ENUMERATION,
                            KM_KMIP_REVOCATION_REASON_CODE_UNSPECIFIED + (int64_t)place);
    if (km_cli_given(cli, "message"))
        km_attribute_add_bytes(arena, *out, KM_TAG_REVOCATION_MESSAGE, KM_TTLV_TEXT,
                               km_span_of(km_cli_text(cli, "message")));
    return KM_SUCCESS;
}

static KM_RESULT revoke_object(km_cli *cli) {
    Pb__Attribute *reason = NULL;
    KM_TRY(read_reason(cli, &reason));
    km_attributes attributes = {0};
    km_attributes_append(&cli->arena, &attributes, reason);
    Pb__ObjectState state = km_object_revoked_state(reason);

    if (km_cli_given(cli, "compromised-at")) {
        if (state != PB__OBJECT_STATE__OBJECT_STATE_COMPROMISED)
            return km_cli_misuse(cli, "--compromised-at needs --reason key-compromise or ca-compromise");
        int64_t time_us = 0;
        KM_TRY(km_cli_moment(cli, "compromised-at", &time_us));
        km_attributes_set_number(&cli->arena, &attributes, KM_TAG_COMPROMISE_OCCURRENCE_DATE, KM_TTLV_TIME,
                                 time_us / KM_US_PER_SECOND);
    }
    KM_TRY(km_cli_confirm(cli, "'%s' will never encrypt or sign again. It will still decrypt and verify.",
                          km_cli_operand(cli, 0)));
    return set_state(cli, state, attributes);
}

const km_command km_key_state_commands[] = {
    {.name = "key activate",
     .summary = "Put a pre-active object, such as a KMIP client's key, into use.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key activate kmip.mongo.6f1c0d3b9a7e4c25b8d1f0a2c4e69b37",
     .traits = KM_CLI_RPC,
     .run = activate},
    {.name = "key revoke",
     .summary = "Stop an object from encrypting and signing, for good.",
     .operands = "NAME",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl key revoke kmip.mongo.6f1c0d3b9a7e4c25b8d1f0a2c4e69b37 --reason superseded",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .options = revoke_options,
     .run = revoke_object},
    {0},
};
