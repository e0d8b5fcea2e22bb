// The verbs on data. They read standard input and write standard output.
#include "client/kmsctl/cli/backoff.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/data/data_verb.h"
#include "client/kmsctl/data/field_options.h"
#include "client/kmsctl/formats/key_file/key_file.h"
#include "client/kmsctl/formats/key_file/public_key.h"
#include "common/base/limits.h"
#include "common/crypto/envelope.h"
#include "common/crypto/key_type.h"
#include "common/formats/json.h"
#include "common/system/file.h"

// Base64 in UTF-16, with line breaks, takes under three times the room.
#define MAX_ENVELOPE_TEXT_BYTES (3 * (size_t)(KM_MAX_INPUT_BYTES + KM_MAX_ENVELOPE_EXTRA_BYTES))

static KM_RESULT read_envelope(km_cli *cli, const char *path, const char *what, km_span *out) {
    if (km_cli_given(cli, "raw")) {
        KM_AUTO(km_buffer) envelope = {0};
        km_envelope_put_header(&envelope, 1); // run_raw sets the version.
        KM_TRY(km_file_read(path, KM_MAX_INPUT_BYTES + KM_MAX_ENVELOPE_EXTRA_BYTES, &envelope));
        *out = km_arena_copy(&cli->arena, km_buffer_span(&envelope));
        return KM_SUCCESS;
    }
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_file_read_text(path, MAX_ENVELOPE_TEXT_BYTES, &text));
    return km_data_parse_envelope(km_buffer_span(&text), what, &cli->arena, out);
}

static KM_RESULT read_message(km_cli *cli, km_op op, km_span *out) {
    km_status status = km_data_read_file(cli, "-", KM_MAX_INPUT_BYTES, out);
    if (status.code != KM_INVALID) // KM_INVALID means that the input is too large.
        return status;
    if (op == KM_OP_ENCRYPT)
        return km_fail(KM_INVALID, "%.160s; 'kmsctl file encrypt' takes any size", status.message);
    if (op == KM_OP_SIGN || op == KM_OP_VERIFY)
        return km_fail(
            KM_INVALID,
            "%.150s; for RSA or ECDSA, give its digest with --prehashed, and for ML-DSA its mu with --external-mu",
            status.message);
    return status;
}

static KM_RESULT read_peer_key(km_cli *cli, km_span *out) {
    km_span bytes;
    KM_TRY(km_data_read_file(cli, "-", KM_MAX_KEY_FILE_BYTES, &bytes));
    KM_AUTO(km_buffer) der = {0};
    km_status status = km_public_key_find(bytes, &der);
    if (status.code != KM_OK)
        return km_fail(KM_INVALID, "the peer's public key is not valid: standard input %.180s", status.message);
    *out = km_arena_copy(&cli->arena, km_buffer_span(&der));
    return KM_SUCCESS;
}

static KM_RESULT read_inputs(km_cli *cli, const km_data_verb *verb, km_request *request) {
    if (verb->proof) {
        const char *path = km_options_text(cli->options, verb->proof);
        if (!path || strcmp(path, "-") == 0)
            return km_cli_misuse(cli, "give --%s FILE; standard input carries the message", verb->proof);
        KM_TRY(read_envelope(cli, path, verb->proof, &request->signature));
    }
    if (verb->input == KM_FORM_PUBLIC_KEY)
        return read_peer_key(cli, &request->input);
    if (verb->input == KM_FORM_ENVELOPE)
        return read_envelope(cli, "-", "ciphertext", &request->input);
    return verb->input == KM_FORM_BYTES ? read_message(cli, verb->op, &request->input) : KM_SUCCESS;
}

static KM_RESULT run_once(km_cli *cli, const km_request *request, km_reply *reply) {
    km_reply_free(reply);
    KM_TRY(km_cli_connect(cli));
    return km_run(cli->client, request, 1, reply);
}

static bool has_size_of_padded_signature(km_span envelope) {
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++)
        if (type->takes & KM_TAKES_PADDING && envelope.len == KM_ENVELOPE_HEADER_BYTES + type->max_signature_bytes)
            return true;
    return false;
}

// A bare body does not say which version made it. Without --key-version each is tried, the newest first.
static KM_RESULT run_raw(km_cli *cli, const km_data_verb *verb, km_request request, km_reply *reply) {
    uint32_t version = request.key_version, oldest = version;
    Pb__DescribeKeyResponse *described = NULL;
    if (!version) {
        Pb__DescribeKeyRequest describe = PB__DESCRIBE_KEY_REQUEST__INIT;
        describe.key = request.key;
        km_status status = km_cli_call(cli, KM_METHOD_DESCRIBE_KEY, &describe, &described);
        if (status.code == KM_DENIED)
            return km_fail(KM_DENIED, "--raw needs --key-version, or the grant key.describe: %s", status.message);
        KM_TRY(status);
        oldest = described->key->min_decryption_version;
    }

    km_span *envelope = verb->proof ? &request.signature : &request.input;
    km_span body = km_span_from(*envelope, KM_ENVELOPE_HEADER_BYTES);
    request.key_version = 0;
    km_status status = km_fail(KM_PRECONDITION, "the key has no version that may be used");
    for (size_t left = described ? described->key->n_versions : 1; left > 0; left--) {
        if (described)
            version = described->key->versions[left - 1]->number;
        if (version < oldest)
            break;
        KM_AUTO(km_buffer) attempt = {0};
        km_envelope_put_header(&attempt, version);
        km_buffer_append(&attempt, body);
        *envelope = km_buffer_span(&attempt);
        km_reply_free(reply);
        // A key may have thousands of versions to try, which a rate limit must not cut short.
        status = described ? km_backoff_run_one(cli->client, &request, reply) : run_once(cli, &request, reply);
        if (km_data_reply_status(verb, reply).code != KM_INVALID)
            break;
    }
    return status;
}

static KM_RESULT execute(km_cli *cli, const km_data_verb *verb, km_request request, km_reply *reply) {
    if (!km_cli_given(cli, "raw"))
        return run_once(cli, &request, reply);
    // `openssl dgst` pads with PKCS#1 v1.5 unless it is told otherwise, so --raw does too. Only RSA keys take a
    // padding.
    bool default_padding = !km_cli_given(cli, "padding") && !km_cli_given(cli, "salt");
    if (verb->op == KM_OP_SIGN && default_padding) {
        km_request as_rsa = request;
        as_rsa.padding = KM_PADDING_PKCS1V15;
        if (run_once(cli, &as_rsa, reply).code != KM_INVALID)
            return reply->status;
    }
    if (verb->op == KM_OP_VERIFY && default_padding && has_size_of_padded_signature(request.signature))
        request.padding = KM_PADDING_PKCS1V15;
    bool reads_bare_body = verb->proof || verb->input == KM_FORM_ENVELOPE;
    return reads_bare_body ? run_raw(cli, verb, request, reply) : run_once(cli, &request, reply);
}

static KM_RESULT print_json(const km_data_verb *verb, const km_reply *reply) {
    KM_AUTO(km_buffer) text = {0};
    km_json_begin_object(&text, NULL);
    KM_TRY(km_data_reply_json(verb, reply, &text));
    km_json_end_object(&text);
    km_cli_write_line(km_buffer_span(&text));
    return KM_SUCCESS;
}

static KM_RESULT print_reply(km_cli *cli, const km_data_verb *verb, const km_reply *reply) {
    KM_AUTO(km_buffer) text = {0};
    km_span output = km_secret_span(&reply->output);
    if (km_cli_wants_json(cli))
        return print_json(verb, reply);
    if (verb->output == KM_FORM_VERDICT) {
        if (reply->valid)
            km_cli_say("The %s is valid.", verb->proof);
    } else if (verb->output == KM_FORM_ENVELOPE && km_cli_given(cli, "raw")) {
        km_cli_write(km_span_from(output, KM_ENVELOPE_HEADER_BYTES));
    } else if (verb->op == KM_OP_DECRYPT || km_cli_given(cli, "raw")) {
        km_cli_write(output);
    } else {
        if (verb->output == KM_FORM_BYTES && !km_cli_given(cli, "base64"))
            km_hex_encode(output, &text);
        else
            KM_TRY(km_data_reply_text(verb, reply, &text));
        if (verb->input == KM_FORM_NONE && reply->extra.len > 0) {
            km_buffer_append_byte(&text, '\n');
            km_base64_encode(km_secret_span(&reply->extra), KM_BASE64, &text);
        }
        km_cli_write_line(km_buffer_span(&text));
    }
    return KM_SUCCESS;
}

static KM_RESULT check_usage(km_cli *cli, const km_data_verb *verb) {
    bool raw = km_cli_given(cli, "raw"), batch = km_cli_given(cli, "batch");
    if (raw && (batch || km_cli_wants_json(cli) || km_cli_given(cli, "base64")))
        return km_cli_misuse(cli, "--raw goes with none of --batch, --json and --base64");
    if (batch && verb->proof && km_cli_given(cli, verb->proof))
        return km_cli_misuse(cli, "with --batch each line begins with its own %s", verb->proof);
    bool reads_envelope = verb->proof || verb->input == KM_FORM_ENVELOPE;
    if (reads_envelope && verb->output != KM_FORM_ENVELOPE && !raw && km_cli_given(cli, "key-version"))
        return km_cli_misuse(cli, "--key-version goes with --raw: the text form names its own version");
    return KM_SUCCESS;
}

static KM_RESULT run_verb(km_cli *cli, km_data_verb verb, km_request request) {
    request.op = verb.op;
    KM_TRY(check_usage(cli, &verb));
    if (verb.op != KM_OP_RANDOM)
        KM_TRY(km_data_request_from_options(cli, &request));
    if (km_cli_given(cli, "batch"))
        return km_data_run_batch(cli, &verb, &request);
    KM_TRY(read_inputs(cli, &verb, &request));
    KM_AUTO(km_reply) reply = {0};
    KM_TRY(execute(cli, &verb, request, &reply));
    KM_TRY(print_reply(cli, &verb, &reply));
    return km_data_reply_status(&verb, &reply);
}

#define VERB(function, ...)                                                 \
    static KM_RESULT function(km_cli *cli) {                                \
        return run_verb(cli, (km_data_verb){__VA_ARGS__}, (km_request){0}); \
    }
#define FIELD_VERB(function, operation, ...)                                                   \
    static KM_RESULT function(km_cli *cli) {                                                   \
        if (km_field_options_given(cli))                                                       \
            return km_data_run_fields(cli, operation);                                         \
        return run_verb(cli, (km_data_verb){.op = (operation), __VA_ARGS__}, (km_request){0}); \
    }
FIELD_VERB(run_encrypt, KM_OP_ENCRYPT, .input = KM_FORM_BYTES, .output = KM_FORM_ENVELOPE, .output_name = "ciphertext")
FIELD_VERB(run_decrypt, KM_OP_DECRYPT, .input = KM_FORM_ENVELOPE, .output = KM_FORM_BYTES, .output_name = "plaintext")
FIELD_VERB(run_rewrap, KM_OP_REWRAP, .input = KM_FORM_ENVELOPE, .output = KM_FORM_ENVELOPE, .output_name = "ciphertext")
VERB(run_sign, .op = KM_OP_SIGN, .input = KM_FORM_BYTES, .output = KM_FORM_ENVELOPE, .output_name = "signature",
     .extra_name = "public_key")
VERB(run_verify, .op = KM_OP_VERIFY, .input = KM_FORM_BYTES, .output = KM_FORM_VERDICT, .output_name = "valid",
     .proof = "signature")
VERB(run_hmac, .op = KM_OP_HMAC, .input = KM_FORM_BYTES, .output = KM_FORM_ENVELOPE, .output_name = "hmac")
VERB(run_verify_hmac, .op = KM_OP_VERIFY_HMAC, .input = KM_FORM_BYTES, .output = KM_FORM_VERDICT,
     .output_name = "valid", .proof = "hmac")
VERB(run_agree, .op = KM_OP_AGREE, .input = KM_FORM_PUBLIC_KEY, .output = KM_FORM_SECRET, .output_name = "secret")
VERB(run_encapsulate, .op = KM_OP_ENCAPSULATE, .input = KM_FORM_NONE, .output = KM_FORM_ENVELOPE,
     .output_name = "ciphertext", .extra_name = "secret")
VERB(run_hash, .op = KM_OP_HASH, .input = KM_FORM_BYTES, .output = KM_FORM_BYTES, .output_name = "digest")

static KM_RESULT run_datakey(km_cli *cli) {
    size_t size;
    KM_TRY(km_cli_choice(cli, "bits", (const char *const[]){"128", "256", "512", NULL}, &size));
    const km_data_verb verb = {.op = KM_OP_DATA_KEY,
                               .input = KM_FORM_NONE,
                               .output = KM_FORM_ENVELOPE,
                               .output_name = "ciphertext",
                               .extra_name = "plaintext"};
    return run_verb(cli, verb,
                    (km_request){.size_bytes = 16U << size, .wrapped_only = km_cli_given(cli, "wrapped-only")});
}

// A wrong version gives a wrong secret and no error, so --raw cannot try each in turn as it does for other verbs.
static KM_RESULT run_decapsulate(km_cli *cli) {
    bool raw = km_cli_given(cli, "raw");
    const km_data_verb verb = {.op = KM_OP_DECAPSULATE,
                               .input = raw ? KM_FORM_BYTES : KM_FORM_ENVELOPE,
                               .output = KM_FORM_SECRET,
                               .output_name = "secret"};
    return run_verb(cli, verb, (km_request){.raw = raw});
}

static KM_RESULT run_random(km_cli *cli) {
    uint64_t size = 32;
    const char *wanted = km_cli_operand(cli, 0);
    if (wanted && (!km_span_to_u64(km_span_of(wanted), &size) || size < 1 || size > KM_MAX_RANDOM_BYTES))
        return km_cli_misuse(cli, "the number of bytes must be from 1 to %d", KM_MAX_RANDOM_BYTES);
    const km_data_verb verb = {
        .op = KM_OP_RANDOM, .input = KM_FORM_NONE, .output = KM_FORM_BYTES, .output_name = "random"};
    return run_verb(cli, verb, (km_request){.size_bytes = (uint32_t)size});
}

// clang-format off
#define VERSION KM_KEY_VERSION_OPTION("Use this version, not the primary one.")
#define RAW_VERSION KM_KEY_VERSION_OPTION("With --raw: try only this version.")
#define RAW(text) {"raw", KM_OPTION_SWITCH, .help = (text)}
#define BATCH(line) {"batch", KM_OPTION_SWITCH, .help = "Each line is " line ", and gets a line in answer."}
#define HASH {"hash", KM_OPTION_TEXT, "NAME", .help = "sha256 (the default), sha224, sha384, sha512, sha3-256 and so on."}
#define BASE64 {"base64", KM_OPTION_SWITCH, .help = "Print base64, not hex."}
#define SIGNATURE_OPTIONS KM_CONTEXT_OPTIONS, HASH, \
    {"padding", KM_OPTION_TEXT, "pss|pkcs1v15", .help = "For RSA. The default is pss, or pkcs1v15 with --raw."}, \
    {"salt", KM_OPTION_TEXT, "auto|hash|N", .help = "The length of a PSS salt."}, \
    {"prehashed", KM_OPTION_SWITCH, .help = "The input is the message's digest, as bytes. With --hash none, any bytes."}, \
    {"jws", KM_OPTION_SWITCH, .help = "For ECDSA: r and s at fixed width, not DER."}, \
    {"signature-context-file", KM_OPTION_TEXT, "FILE", .help = "For ML-DSA: the context string, up to 255 bytes."}, \
    {"external-mu", KM_OPTION_SWITCH, .help = "For ML-DSA: the input is the message's mu, as 64 bytes."}, \
    RAW("The signature is bare bytes, as for 'openssl dgst'.")

static const km_option encrypt_options[] = {
    KM_AAD_OPTION, KM_CONTEXT_OPTIONS, VERSION, RAW("Write the bare bytes of the ciphertext."),
    BATCH("a plaintext in base64"), KM_FIELD_OPTIONS, KM_VALUES_OPTION, {0}};
static const km_option decrypt_options[] = {
    KM_AAD_OPTION, KM_CONTEXT_OPTIONS, RAW("Read a bare ciphertext, as 'openssl pkeyutl' writes it."), RAW_VERSION,
    BATCH("a ciphertext"), KM_FIELD_OPTIONS, KM_VALUES_OPTION, {0}};
static const km_option rewrap_options[] = {
    KM_AAD_OPTION, KM_CONTEXT_OPTIONS, VERSION, BATCH("a ciphertext"), KM_FIELD_OPTIONS, {0}};
static const km_option datakey_options[] = {
    {"bits", KM_OPTION_TEXT, "128|256|512", "256", .help = "The data key's size."},
    {"wrapped-only", KM_OPTION_SWITCH, .help = "Print only the ciphertext."},
    KM_AAD_OPTION, KM_CONTEXT_OPTIONS, VERSION, {0}};
static const km_option sign_options[] = {SIGNATURE_OPTIONS, VERSION, BATCH("a message in base64"), {0}};
static const km_option verify_options[] = {
    {"signature", KM_OPTION_TEXT, "FILE", .help = "Holds the signature."},
    SIGNATURE_OPTIONS, RAW_VERSION, BATCH("a signature, a space and a message in base64"), {0}};
static const km_option hmac_options[] = {
    HASH, VERSION, RAW("Write the bare bytes of the HMAC."), BATCH("a message in base64"), {0}};
static const km_option verify_hmac_options[] = {
    {"hmac", KM_OPTION_TEXT, "FILE", .help = "Holds the HMAC."},
    HASH, RAW("The HMAC is bare bytes."), RAW_VERSION, BATCH("an HMAC, a space and a message in base64"), {0}};
static const km_option agree_options[] = {VERSION, RAW("Write the secret as bytes, not base64."), {0}};
static const km_option encapsulate_options[] = {VERSION, {0}};
static const km_option decapsulate_options[] = {
    RAW("Read a bare ciphertext, as 'openssl pkeyutl -encap' writes it, and write the secret as bytes."),
    KM_KEY_VERSION_OPTION("With --raw: the version that the ciphertext is for, if not the primary one."), {0}};
static const km_option hash_options[] = {HASH, BASE64, RAW("Write bytes, not hex."), {0}};
static const km_option random_options[] = {BASE64, RAW("Write bytes, not hex."), {0}};
// clang-format on

const km_command km_data_commands[] = {
    {.name = "encrypt",
     .summary = "Encrypt standard input, up to 4 MiB, or a field of JSON Lines or CSV.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl encrypt orders < card.txt > card.enc",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .options = encrypt_options,
     .run = run_encrypt},
    {.name = "decrypt",
     .summary = "Decrypt standard input, or a field of JSON Lines or CSV.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl decrypt orders < card.enc",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .options = decrypt_options,
     .run = run_decrypt},
    {.name = "rewrap",
     .summary = "Move a ciphertext to the primary version of its key.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl rewrap orders --batch < old.txt > new.txt",
     .traits = KM_CLI_RPC | KM_CLI_CONFIRMS,
     .options = rewrap_options,
     .run = run_rewrap},
    {.name = "datakey",
     .summary = "Make a data key: print its ciphertext, then the key in base64.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl datakey orders --json",
     .traits = KM_CLI_RPC,
     .options = datakey_options,
     .run = run_datakey},
    {.name = "sign",
     .summary = "Sign standard input.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl sign releases < app.tar > app.sig",
     .traits = KM_CLI_RPC,
     .options = sign_options,
     .run = run_sign},
    {.name = "verify",
     .summary = "Check a signature of standard input.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl verify releases --signature app.sig < app.tar",
     .traits = KM_CLI_RPC,
     .options = verify_options,
     .run = run_verify},
    {.name = "hmac",
     .summary = "Compute the HMAC of standard input.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl hmac webhooks < event.json > event.mac",
     .traits = KM_CLI_RPC,
     .options = hmac_options,
     .run = run_hmac},
    {.name = "verify-hmac",
     .summary = "Check an HMAC of standard input.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl verify-hmac webhooks --hmac event.mac < event.json",
     .traits = KM_CLI_RPC,
     .options = verify_hmac_options,
     .run = run_verify_hmac},
    {.name = "agree",
     .summary = "Print the secret that a key shares with the peer's public key on standard input.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl agree tunnel --raw < peer.pem > secret.bin",
     .traits = KM_CLI_RPC,
     .options = agree_options,
     .run = run_agree},
    {.name = "encapsulate",
     .summary = "Make a secret with an ML-KEM key: print its ciphertext, then the secret in base64.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl encapsulate inbox --json",
     .traits = KM_CLI_RPC,
     .options = encapsulate_options,
     .run = run_encapsulate},
    {.name = "decapsulate",
     .summary = "Print the secret of the ML-KEM ciphertext on standard input, in base64.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl decapsulate inbox --raw < ciphertext.bin > secret.bin",
     .traits = KM_CLI_RPC,
     .options = decapsulate_options,
     .run = run_decapsulate},
    {.name = "hash",
     .summary = "Compute the digest of standard input.",
     .example = "kmsctl hash --hash sha384 < app.tar",
     .traits = KM_CLI_RPC,
     .options = hash_options,
     .run = run_hash},
    {.name = "random",
     .summary = "Print random bytes, 32 by default.",
     .operands = "[BYTES]",
     .max_operands = 1,
     .example = "kmsctl random 16 --base64",
     .traits = KM_CLI_RPC,
     .options = random_options,
     .run = run_random},
    {0},
};
