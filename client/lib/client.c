// Opening a client from its config and the environment, and closing it.
#include "client/lib/client.h"

#include <stdlib.h>

#include "common/base/fallible.h"
#include "common/base/name.h"
#include "common/formats/duration.h"

static const char *unless_empty(const char *text) {
    return text && *text ? text : NULL;
}

static void default_to(const char **field, const char *variable) {
    *field = unless_empty(*field ? *field : secure_getenv(variable));
}

static KM_RESULT read_environment(km_client_config *config) {
    // A way to authenticate that the program chose is never overruled by one from the environment.
    if (!config->token && !config->token_file && !config->role) {
        default_to(&config->token, "KEYMILL_TOKEN");
        default_to(&config->token_file, "KEYMILL_TOKEN_FILE");
        default_to(&config->role, "KEYMILL_ROLE");
    }
    config->token = unless_empty(config->token);
    config->token_file = unless_empty(config->token_file);
    config->role = unless_empty(config->role);
    // Only the first of the three counts.
    if (config->token)
        config->token_file = NULL;
    if (config->token || config->token_file)
        config->role = NULL;

    default_to(&config->address, "KEYMILL_ADDR");
    default_to(&config->namespace_name, "KEYMILL_NAMESPACE");
    default_to(&config->ca_file, "KEYMILL_CA_FILE");
    default_to(&config->cert_file, "KEYMILL_CERT_FILE");
    default_to(&config->key_file, "KEYMILL_KEY_FILE");
    default_to(&config->server_name, "KEYMILL_SERVER_NAME");
    default_to(&config->jwt_file, "KEYMILL_JWT_FILE");

    int64_t timeout_ms = config->timeout_ms ? config->timeout_ms : KM_DEFAULT_TIMEOUT_MS;
    const char *timeout = config->timeout_ms ? NULL : unless_empty(secure_getenv("KEYMILL_TIMEOUT"));
    if (timeout && km_duration_parse(km_span_of(timeout), &timeout_ms).code != KM_OK)
        return km_fail(KM_INVALID, "KEYMILL_TIMEOUT is not a duration such as 500ms or 30s");
    if (timeout_ms < 1 || timeout_ms > KM_MAX_TIMEOUT_MS)
        return km_fail(KM_INVALID, "the timeout must be from 1 ms to %d s", KM_MAX_TIMEOUT_MS / 1000);
    config->timeout_ms = (uint32_t)timeout_ms;
    return KM_SUCCESS;
}

static KM_RESULT start(km_client *client, const km_client_config *config) {
    KM_AUTO(km_secret) from_file = {0};
    if (config->namespace_name)
        KM_TRY(km_name_check(km_span_of(config->namespace_name), "namespace"));

    if (config->token_file)
        KM_TRY(km_token_file_read(config->token_file, &from_file));
    km_span token = config->token_file ? km_secret_span(&from_file) : km_span_trim(km_span_of(config->token));
    if (token.len > KM_MAX_TOKEN_BYTES)
        return km_fail(KM_INVALID, "the token is too long: a token has at most %d bytes", KM_MAX_TOKEN_BYTES);

    bool token_can_change = config->token_file || config->role;
    if (token_can_change || config->renew_token)
        KM_TRY(km_token_keeper_new(config, &client->token_keeper));

    km_channel_config channel = {.address = config->address,
                                 .tls = {.role = KM_TLS_CLIENT,
                                         .cert_file = config->cert_file,
                                         .key_file = config->key_file,
                                         .ca_file = config->ca_file,
                                         .quiet = true},
                                 .server_name = config->server_name,
                                 .token = token,
                                 .namespace = km_span_of(config->namespace_name),
                                 .token_can_change = token_can_change,
                                 .timeout_ms = config->timeout_ms,
                                 .keep_token = client->token_keeper ? km_token_keeper_run : NULL,
                                 .keeper_context = client->token_keeper};
    client->timeout_ms = config->timeout_ms;
    return km_channel_open(&channel, &client->channel);
}

km_status km_client_open_with(const km_client_config *config, km_client **out) {
    km_client_config settings = KM_CLIENT_CONFIG_INIT;
    if (config && config->size != sizeof settings)
        return km_fail(KM_INVALID, "the config did not start as KM_CLIENT_CONFIG_INIT, or is of a later libkeymill");
    if (config)
        settings = *config;
    KM_TRY(read_environment(&settings));

    km_client *client = calloc(1, sizeof *client);
    if (!client)
        return KM_OUT_OF_MEMORY;
    // A thread that was cancelled in here would leave the channel's lock held, and the next fork would wait for it.
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    km_status status = start(client, &settings);
    pthread_setcancelstate(cancel_state, NULL);
    if (status.code == KM_OK)
        *out = client;
    else
        km_client_free(&client);
    return status;
}

km_status km_client_open(const char *address, const char *token, km_client **out) {
    const km_client_config config = {.size = sizeof config, .address = address, .token = token};
    return km_client_open_with(&config, out);
}

void km_client_free(km_client **client) {
    km_client *self = *client;
    if (!self)
        return;
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    km_channel_free(&self->channel);
    pthread_setcancelstate(cancel_state, NULL);
    km_token_keeper_free(&self->token_keeper);
    free(self);
    *client = NULL;
}
