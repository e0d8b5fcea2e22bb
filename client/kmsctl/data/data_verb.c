#include "client/kmsctl/data/data_verb.h"

#include "common/base/limits.h"
#include "common/crypto/envelope.h"
#include "common/crypto/key_type.h"
#include "common/formats/json.h"
#include "common/system/file.h"

km_status km_data_read_file(km_cli *cli, const char *path, size_t max_bytes, km_span *out) {
    KM_AUTO(km_buffer) bytes = {0};
    KM_TRY(km_file_read(path, max_bytes, &bytes));
    *out = km_arena_copy(&cli->arena, km_buffer_span(&bytes));
    return KM_SUCCESS;
}

static KM_RESULT read_side_file(km_cli *cli, const char *option, size_t max_bytes, km_span *out) {
    if (!km_cli_given(cli, option))
        return KM_SUCCESS;
    const char *path = km_options_text(cli->options, option);
    if (strcmp(path, "-") == 0)
        return km_cli_misuse(cli, "--%s needs a file: standard input carries the data", option);
    return km_data_read_file(cli, path, max_bytes, out);
}

static KM_RESULT read_signature_options(km_cli *cli, km_request *request) {
    size_t choice;
    if (km_cli_given(cli, "padding")) {
        KM_TRY(km_cli_choice(cli, "padding", (const char *const[]){"pss", "pkcs1v15", NULL}, &choice));
        request->padding = choice == 0 ? KM_PADDING_PSS : KM_PADDING_PKCS1V15;
    }
    if (km_cli_given(cli, "salt")) {
        km_span salt = km_span_of(km_options_text(cli->options, "salt"));
        uint64_t bytes = 0;
        if (km_span_is(salt, "hash"))
            request->salt = KM_SALT_HASH;
        else if (km_span_to_u64(salt, &bytes) && bytes <= UINT32_MAX)
            request->salt = KM_SALT_EXACT;
        else if (!km_span_is(salt, "auto"))
            return km_cli_misuse(cli, "--salt takes auto, hash or a number of bytes");
        request->salt_bytes = (uint32_t)bytes;
    }
    request->prehashed = km_cli_given(cli, "prehashed");
    request->fixed_width = km_cli_given(cli, "jws");
    request->external_mu = km_cli_given(cli, "external-mu");
    return read_side_file(cli, "signature-context-file", KM_MAX_SIGNATURE_CONTEXT_BYTES, &request->signature_context);
}

km_status km_data_request_from_options(km_cli *cli, km_request *request) {
    request->key = km_cli_operand(cli, 0);
    if (km_cli_given(cli, "context") && km_cli_given(cli, "context-file"))
        return km_cli_misuse(cli, "give --context or --context-file, not both");
    if (km_cli_given(cli, "context"))
        request->context = km_span_of(km_options_text(cli->options, "context"));
    KM_TRY(read_side_file(cli, "context-file", KM_MAX_CONTEXT_BYTES, &request->context));
    KM_TRY(read_side_file(cli, "aad-file", KM_MAX_ASSOCIATED_BYTES, &request->associated_data));
    if (km_cli_given(cli, "key-version"))
        request->key_version = (uint32_t)km_options_number(cli->options, "key-version");
    if (km_cli_given(cli, "hash")) {
        const km_hash_type *hash;
        km_status status = km_hash_type_find(km_span_of(km_options_text(cli->options, "hash")), &hash);
        if (status.code != KM_OK)
            return km_cli_misuse(cli, "%s", status.message);
        request->hash = hash->name;
    }
    return read_signature_options(cli, request);
}

km_status km_data_parse_envelope(km_span text, const char *what, km_arena *arena, km_span *out) {
    KM_AUTO(km_buffer) envelope = {0};
    KM_TRY(km_envelope_from_text(text, KM_BASE64, what, &envelope));
    *out = km_arena_copy(arena, km_buffer_span(&envelope));
    return KM_SUCCESS;
}

km_status km_data_reply_text(const km_data_verb *verb, const km_reply *reply, km_buffer *out) {
    if (verb->output == KM_FORM_ENVELOPE)
        return km_envelope_to_text(km_secret_span(&reply->output), KM_BASE64, out);
    if (verb->output == KM_FORM_VERDICT)
        km_buffer_append_text(out, reply->valid ? "valid" : "invalid");
    else
        km_base64_encode(km_secret_span(&reply->output), KM_BASE64, out);
    return KM_SUCCESS;
}

km_status km_data_reply_json(const km_data_verb *verb, const km_reply *reply, km_buffer *out) {
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_data_reply_text(verb, reply, &text));
    if (verb->output == KM_FORM_VERDICT)
        km_json_put_bool(out, verb->output_name, reply->valid);
    else
        km_json_put_string(out, verb->output_name, km_buffer_span(&text));
    if (reply->key_version)
        km_json_put_uint(out, "key_version", reply->key_version);
    if (reply->extra.len > 0)
        km_json_put_base64(out, verb->extra_name, km_secret_span(&reply->extra));
    return KM_SUCCESS;
}

km_status km_data_reply_status(const km_data_verb *verb, const km_reply *reply) {
    if (reply->status.code == KM_OK && verb->output == KM_FORM_VERDICT && !reply->valid)
        return km_fail(KM_INVALID, "the %s is not valid for this input and key", verb->proof);
    return reply->status;
}
