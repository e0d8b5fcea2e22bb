#include "client/lib/client_options.h"

#include "common/base/limits.h"

// libkeymill reads the variables itself, so these have no value unless they are given as flags.
const km_option km_client_options[] = {
    {"addr", KM_OPTION_TEXT, "URLS", .help = "The coordinators, separated by commas (KEYMILL_ADDR)."},
    {"token-file", KM_OPTION_TEXT, "FILE", .help = "Holds the token (KEYMILL_TOKEN_FILE, or KEYMILL_TOKEN itself)."},
    {"namespace", KM_OPTION_TEXT, "NAME", .help = "Where to work, if not in the token's (KEYMILL_NAMESPACE)."},
    {"ca-file", KM_OPTION_TEXT, "FILE", .help = "The authority of the coordinators' certificates (KEYMILL_CA_FILE)."},
    {"cert-file", KM_OPTION_TEXT, "FILE", .help = "This client's certificate (KEYMILL_CERT_FILE)."},
    {"key-file", KM_OPTION_TEXT, "FILE", .help = "That certificate's private key (KEYMILL_KEY_FILE)."},
    {"server-name", KM_OPTION_TEXT, "NAME",
     .help = "The name in the coordinators' certificates (KEYMILL_SERVER_NAME)."},
    {"role", KM_OPTION_TEXT, "NAME", .help = "Log in to this role instead of using a token (KEYMILL_ROLE)."},
    {"jwt-file", KM_OPTION_TEXT, "FILE", .help = "A JWT to log in with, such as a CI job's (KEYMILL_JWT_FILE)."},
    {"role-id-file", KM_OPTION_TEXT, "FILE",
     .help = "An AppRole's id (KEYMILL_ROLE_ID_FILE, or KEYMILL_ROLE_ID itself)."},
    {"secret-id-file", KM_OPTION_TEXT, "FILE",
     .help = "Its secret id (KEYMILL_SECRET_ID_FILE, or KEYMILL_SECRET_ID itself)."},
    {"timeout", KM_OPTION_DURATION, "TIME", .help = "How long each call may take (KEYMILL_TIMEOUT, or 30s).", .min = 1,
     .max = KM_MAX_TIMEOUT_MS},
    {0},
};

km_client_config km_client_options_read(const km_options *options) {
    km_client_config config = KM_CLIENT_CONFIG_INIT;
    config.address = km_options_text(options, "addr");
    config.token_file = km_options_text(options, "token-file");
    config.namespace_name = km_options_text(options, "namespace");
    config.ca_file = km_options_text(options, "ca-file");
    config.cert_file = km_options_text(options, "cert-file");
    config.key_file = km_options_text(options, "key-file");
    config.server_name = km_options_text(options, "server-name");
    config.role = km_options_text(options, "role");
    config.jwt_file = km_options_text(options, "jwt-file");
    config.role_id_file = km_options_text(options, "role-id-file");
    config.secret_id_file = km_options_text(options, "secret-id-file");
    config.timeout_ms = (uint32_t)km_options_number(options, "timeout");
    return config;
}
