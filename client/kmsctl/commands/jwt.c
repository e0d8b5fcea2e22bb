// kmsctl jwt sign: a JSON Web Token in the compact form (RFC 7515 and 7519).
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/data/data_verb.h"
#include "client/kmsctl/formats/jwt_claims.h"
#include "common/base/clock.h"
#include "common/base/utf8.h"
#include "common/crypto/envelope.h"
#include "common/crypto/jws.h"
#include "common/crypto/key_der.h"
#include "common/crypto/public_pem.h"
#include "common/crypto/seed_key.h"
#include "common/system/file.h"
#include "common/system/process.h"

enum { DEFAULT_LIFETIME_SECONDS = 3600 };

// An algorithm of RFC 7518 or 8037, or ML-DSA. One with a padding is for the keys that take a padding, and each of the
// others is for the type of key that names it. The first that fits a key is its default.
typedef struct {
    const char *name, *hash;
    km_padding padding;
} jws_algorithm;

static const jws_algorithm algorithms[] = {
    {.name = "RS256", .hash = "sha256", .padding = KM_PADDING_PKCS1V15},
    {.name = "RS384", .hash = "sha384", .padding = KM_PADDING_PKCS1V15},
    {.name = "RS512", .hash = "sha512", .padding = KM_PADDING_PKCS1V15},
    {.name = "PS256", .hash = "sha256", .padding = KM_PADDING_PSS},
    {.name = "PS384", .hash = "sha384", .padding = KM_PADDING_PSS},
    {.name = "PS512", .hash = "sha512", .padding = KM_PADDING_PSS},
    {.name = "ES256", .hash = "sha256"},
    {.name = "ES384", .hash = "sha384"},
    {.name = "ES512", .hash = "sha512"},
    {.name = "EdDSA"},
    {.name = "ML-DSA-44"},
    {.name = "ML-DSA-65"},
    {.name = "ML-DSA-87"},
};

static const km_option sign_options[] = {
    {"in", KM_OPTION_TEXT, "FILE", .help = "The claims, as a JSON object. - is standard input. Options replace them."},
    {"issuer", KM_OPTION_TEXT, "TEXT", .help = "The claim iss."},
    {"subject", KM_OPTION_TEXT, "TEXT", .help = "The claim sub."},
    {"audience", KM_OPTION_REPEATED, "TEXT", .help = "The claim aud. Several make a list."},
    {"claim", KM_OPTION_REPEATED, "NAME=TEXT", .help = "Another claim, as a string."},
    {"ttl", KM_OPTION_DURATION, "TIME", .help = "Sets exp. It is 1h unless the claims have an exp. 0 adds none."},
    {"algorithm", KM_OPTION_TEXT, "ALG",
     .help = "For an RSA key: RS256 (the default), RS384, RS512 or PS256 to PS512."},
    {"type", KM_OPTION_TEXT, "TEXT", "JWT", .help = "The header typ, such as at+jwt."},
    KM_KEY_VERSION_OPTION("This version, not the primary one."),
    {0},
};

// ---- The claims

static KM_RESULT append_string(km_span text, km_buffer *json) {
    if (!km_utf8_valid(text))
        return km_fail(KM_INVALID, "the value of an option is not UTF-8");
    km_json_put_string(json, NULL, text);
    return KM_SUCCESS;
}

static KM_RESULT set_text(km_jwt_claims *claims, const char *name, const char *text) {
    KM_AUTO(km_buffer) json = {0};
    KM_TRY(append_string(km_span_of(text), &json));
    return km_jwt_claims_set(claims, km_span_of(name), km_buffer_span(&json));
}

static KM_RESULT set_time(km_jwt_claims *claims, const char *name, int64_t seconds) {
    return km_jwt_claims_set(claims, km_span_of(name),
                             km_span_of(km_arena_printf(claims->arena, "%lld", (long long)seconds)));
}

static KM_RESULT set_audiences(km_jwt_claims *claims, const char *const *audiences) {
    if (!audiences[1])
        return set_text(claims, "aud", audiences[0]);
    KM_AUTO(km_buffer) json = {0};
    km_json_begin_array(&json, NULL);
    for (; *audiences; audiences++)
        KM_TRY(append_string(km_span_of(*audiences), &json));
    km_json_end_array(&json);
    return km_jwt_claims_set(claims, km_span_of("aud"), km_buffer_span(&json));
}

static KM_RESULT set_other_claim(km_cli *cli, km_jwt_claims *claims, const char *given) {
    const char *equals = strchr(given, '=');
    if (!equals || equals == given || !km_utf8_valid(km_span_of(given)))
        return km_cli_misuse(cli, "--claim takes NAME=TEXT, in UTF-8");
    const char *name = km_arena_text(&cli->arena, (km_span){(const uint8_t *)given, (size_t)(equals - given)});
    if (strcmp(name, "exp") == 0 || strcmp(name, "nbf") == 0 || strcmp(name, "iat") == 0)
        return km_cli_misuse(cli, "--claim makes strings, and '%s' must be a number; use --ttl or --in", name);
    return set_text(claims, name, equals + 1);
}

static KM_RESULT add_defaults(km_cli *cli, km_jwt_claims *claims) {
    int64_t now = km_unix_us() / KM_US_PER_SECOND;
    if (!km_jwt_claims_has(claims, "iat"))
        KM_TRY(set_time(claims, "iat", now));

    int64_t lifetime = km_jwt_claims_has(claims, "exp") ? 0 : DEFAULT_LIFETIME_SECONDS;
    if (km_options_given(cli->options, "ttl"))
        lifetime = (int64_t)km_cli_seconds(cli, "ttl");
    if (lifetime > 0)
        KM_TRY(set_time(claims, "exp", now + lifetime));

    if (km_jwt_claims_has(claims, "jti"))
        return KM_SUCCESS;
    uint8_t id[KM_ID_BYTES];
    km_random(id, sizeof id);
    return set_text(claims, "jti", km_cli_hex(cli, KM_SPAN(id)));
}

static KM_RESULT collect_claims(km_cli *cli, km_buffer *out) {
    km_jwt_claims *claims = KM_ARENA_NEW(&cli->arena, km_jwt_claims, 1);
    claims->arena = &cli->arena;
    if (km_cli_given(cli, "in")) {
        KM_AUTO(km_buffer) text = {0};
        KM_TRY(km_file_read_text(km_options_text(cli->options, "in"), KM_MAX_CLAIMS_BYTES, &text));
        KM_TRY(km_jwt_claims_parse(km_buffer_span(&text), claims));
    }

    for (const char *const *given = km_options_list(cli->options, "claim"); *given; given++)
        KM_TRY(set_other_claim(cli, claims, *given));
    if (km_cli_given(cli, "issuer"))
        KM_TRY(set_text(claims, "iss", km_options_text(cli->options, "issuer")));
    if (km_cli_given(cli, "subject"))
        KM_TRY(set_text(claims, "sub", km_options_text(cli->options, "subject")));
    if (km_cli_given(cli, "audience"))
        KM_TRY(set_audiences(claims, km_options_list(cli->options, "audience")));
    // Claims that were piped in without --in would otherwise be lost without a word.
    if (claims->count == 0 && !km_cli_given(cli, "in"))
        return km_cli_misuse(cli, "give claims with options such as --subject, with --in FILE, or with --in - from "
                                  "standard input");

    KM_TRY(add_defaults(cli, claims));
    km_jwt_claims_write(claims, out);
    return KM_SUCCESS;
}

// ---- The signature

static bool fits(const jws_algorithm *algorithm, const km_key_type *type) {
    if (type->jws_algorithm)
        return strcmp(algorithm->name, type->jws_algorithm) == 0;
    return algorithm->padding != KM_PADDING_DEFAULT && (type->takes & KM_TAKES_PADDING);
}

static KM_RESULT choose_algorithm(km_cli *cli, const char *public_key_pem, const jws_algorithm **out) {
    km_span der;
    KM_OPENSSL(EVP_PKEY) key = NULL;
    KM_TRY(km_public_pem_to_der(public_key_pem, &cli->arena, &der));
    const km_key_type *type = km_seed_key_public_type(der);
    if (!type) {
        KM_TRY(km_public_key_from_der(der, &key));
        type = km_key_type_of(key);
    }
    if (!type)
        return km_fail(KM_UNSUPPORTED, "this kmsctl does not know the key's type; upgrade it");
    if (!(type->uses & KM_USE_SIGN))
        return km_fail(KM_INVALID, "a key of type %s cannot sign", type->name);

    const char *wanted = km_options_text(cli->options, "algorithm"), *fitting[KM_COUNT(algorithms)];
    size_t count = 0;
    for (const jws_algorithm *algorithm = algorithms; algorithm < algorithms + KM_COUNT(algorithms); algorithm++) {
        if (!fits(algorithm, type))
            continue;
        if (!wanted || strcmp(wanted, algorithm->name) == 0) {
            *out = algorithm;
            return KM_SUCCESS;
        }
        fitting[count++] = algorithm->name;
    }
    return km_fail(KM_INVALID, "a key of type %s signs tokens only with %s", type->name,
                   km_cli_join(cli, fitting, count));
}

// Appends a dot and the signature of what the token holds so far.
static KM_RESULT append_signature(km_cli *cli, const jws_algorithm *algorithm, uint32_t version, km_buffer *token) {
    const km_request request = {.op = KM_OP_SIGN,
                                .key = km_cli_operand(cli, 0),
                                .input = km_buffer_span(token),
                                .key_version = version,
                                .hash = algorithm->hash,
                                .padding = algorithm->padding,
                                .salt = algorithm->padding == KM_PADDING_PSS ? KM_SALT_HASH : KM_SALT_LONGEST,
                                .fixed_width = true};
    KM_AUTO(km_reply) reply = {0};
    KM_TRY(km_run(cli->client, &request, 1, &reply));
    km_span signature;
    KM_TRY(km_envelope_open(km_secret_span(&reply.output), "signature", &version, &signature));
    km_buffer_append_byte(token, '.');
    km_base64_encode(signature, KM_BASE64_URL, token);
    return KM_SUCCESS;
}

static void append_header(const char *algorithm, const char *key_id, const char *type, km_buffer *token) {
    KM_AUTO(km_buffer) header = {0};
    km_json_begin_object(&header, NULL);
    km_json_put_text(&header, "alg", algorithm);
    km_json_put_text(&header, "kid", key_id);
    km_json_put_text(&header, "typ", type);
    km_json_end_object(&header);
    km_base64_encode(km_buffer_span(&header), KM_BASE64_URL, token);
}

static void print_token(km_cli *cli, km_span token, const char *algorithm, const char *key_id, uint32_t version) {
    if (!km_cli_wants_json(cli)) {
        km_cli_write_line(token);
        return;
    }
    KM_AUTO(km_buffer) json = {0};
    km_json_begin_object(&json, NULL);
    km_json_put_string(&json, "token", token);
    km_json_put_text(&json, "algorithm", algorithm);
    km_json_put_text(&json, "key_id", key_id);
    km_json_put_uint(&json, "key_version", version);
    km_json_end_object(&json);
    km_cli_write_line(km_buffer_span(&json));
}

static KM_RESULT sign(km_cli *cli) {
    KM_AUTO(km_buffer) claims = {0};
    KM_TRY(collect_claims(cli, &claims));

    // The header names the version before it signs. That very version is then asked for, so a rotation in between
    // cannot make the two differ.
    Pb__GetPublicKeyRequest request = PB__GET_PUBLIC_KEY_REQUEST__INIT;
    request.key = km_cli_operand(cli, 0);
    request.key_version = (uint32_t)km_options_number(cli->options, "key-version");
    Pb__GetPublicKeyResponse *public_key;
    KM_TRY(km_cli_call(cli, KM_METHOD_GET_PUBLIC_KEY, &request, &public_key));
    const jws_algorithm *algorithm = NULL;
    KM_TRY(choose_algorithm(cli, public_key->pem, &algorithm));
    const char *key_id = km_jws_key_id(request.key, public_key->key_version, &cli->arena);

    KM_AUTO(km_buffer) token = {0};
    append_header(algorithm->name, key_id, km_options_text(cli->options, "type"), &token);
    km_buffer_append_byte(&token, '.');
    km_base64_encode(km_buffer_span(&claims), KM_BASE64_URL, &token);
    KM_TRY(append_signature(cli, algorithm, public_key->key_version, &token));
    print_token(cli, km_buffer_span(&token), algorithm->name, key_id, public_key->key_version);
    return KM_SUCCESS;
}

const km_command km_jwt_commands[] = {
    {.name = "jwt sign",
     .summary = "Print a JSON Web Token that a key has signed.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "kmsctl jwt sign tokens --issuer https://auth.example.org --subject alice --audience api --ttl 15m",
     .traits = KM_CLI_RPC,
     .options = sign_options,
     .run = sign},
    {0},
};
