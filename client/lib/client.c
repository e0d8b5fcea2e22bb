// Opening a client from its config and the environment, and closing it.
#include "client/lib/client.h"

#include <stdlib.h>

#include "client/lib/login.h"
#include "common/base/fallible.h"
#include "common/base/name.h"
#include "common/formats/duration.h"

static const char *unless_empty(const char *text) {
    return text && *text ? text : NULL;
}

static void default_to(const char **field, const char *variable) {
    *field = unless_empty(*field ? *field : secure_getenv(variable));
}

static void default_pair_to(const char **value, const char **file, const char *variable, const char *file_variable) {
    if (!*value && !*file) {
        default_to(value, variable);
        default_to(file, file_variable);
    }
    *value = unless_empty(*value);
    *file = *value ? NULL : unless_empty(*file);
}

// A login has one proof, and one that the program chose is not joined by another from the environment.
km_status km_client_config_complete_proof(km_client_config *config) {
    bool chose_jwt = unless_empty(config->jwt_file), chose_approle = km_config_has_approle(config);
    if (!chose_approle)
        default_to(&config->jwt_file, "KEYMILL_JWT_FILE");
    config->jwt_file = unless_empty(config->jwt_file);
    if (chose_approle || !chose_jwt) {
        default_pair_to(&config->role_id, &config->role_id_file, "KEYMILL_ROLE_ID", "KEYMILL_ROLE_ID_FILE");
        default_pair_to(&config->secret_id, &config->secret_id_file, "KEYMILL_SECRET_ID", "KEYMILL_SECRET_ID_FILE");
    }
    if (!km_config_has_approle(config))
        return KM_SUCCESS;
    if (config->jwt_file)
        return km_fail(KM_INVALID, "a login takes a JWT (KEYMILL_JWT_FILE) or an AppRole's ids, not both");
    if (!config->role_id && !config->role_id_file)
        return km_fail(KM_INVALID, "an AppRole also needs its role id: set KEYMILL_ROLE_ID or KEYMILL_ROLE_ID_FILE");
    if (!config->secret_id && !config->secret_id_file)
        return km_fail(KM_INVALID,
                       "an AppRole also needs a secret id: set KEYMILL_SECRET_ID or KEYMILL_SECRET_ID_FILE");
    return KM_SUCCESS;
}

static KM_RESULT complete_credentials(km_client_config *config) {
    // A way to authenticate that the program chose is never overruled by one from the environment.
    bool chose = config->token || config->token_file || km_config_logs_in(config);
    if (!chose) {
        default_pair_to(&config->token, &config->token_file, "KEYMILL_TOKEN", "KEYMILL_TOKEN_FILE");
        default_to(&config->role, "KEYMILL_ROLE");
    }
    config->token = unless_empty(config->token);
    config->token_file = config->token ? NULL : unless_empty(config->token_file);
    config->role = unless_empty(config->role);

    bool chose_nothing = chose && !km_config_logs_in(config);
    if (!config->token && !config->token_file && !chose_nothing)
        return km_client_config_complete_proof(config);
    config->role = config->role_id = config->role_id_file = config->secret_id = config->secret_id_file = NULL;
    return KM_SUCCESS;
}

km_status km_client_config_complete(km_client_config *config) {
    KM_TRY(complete_credentials(config));
    default_to(&config->address, "KEYMILL_ADDR");
    default_to(&config->namespace_name, "KEYMILL_NAMESPACE");
    default_to(&config->ca_file, "KEYMILL_CA_FILE");
    default_to(&config->cert_file, "KEYMILL_CERT_FILE");
    default_to(&config->key_file, "KEYMILL_KEY_FILE");
    default_to(&config->server_name, "KEYMILL_SERVER_NAME");

    int64_t timeout_ms = config->timeout_ms ? config->timeout_ms : KM_DEFAULT_TIMEOUT_MS;
    const char *timeout = config->timeout_ms ? NULL : unless_empty(secure_getenv("KEYMILL_TIMEOUT"));
    if (timeout && km_duration_parse(km_span_of(timeout), &timeout_ms).code != KM_OK)
        return km_fail(KM_INVALID, "KEYMILL_TIMEOUT is not a duration such as 500ms or 30s");
    if (timeout_ms < 1 || timeout_ms > KM_MAX_TIMEOUT_MS)
        return km_fail(KM_INVALID, "the timeout must be from 1 ms to %d s", KM_MAX_TIMEOUT_MS / 1000);
    config->timeout_ms = (uint32_t)timeout_ms;
    return KM_SUCCESS;
}

static KM_RESULT start(km_client *client, const km_client_config *config, const km_login_observer *observer) {
    KM_AUTO(km_secret) from_file = {0};
    if (config->namespace_name)
        KM_TRY(km_name_check(km_span_of(config->namespace_name), "namespace"));

    if (config->token_file)
        KM_TRY(km_token_file_read(config->token_file, &from_file));
    km_span token = config->token_file ? km_secret_span(&from_file) : km_span_trim(km_span_of(config->token));
    if (token.len > KM_MAX_TOKEN_BYTES)
        return km_fail(KM_INVALID, "the token is too long: a token has at most %d bytes", KM_MAX_TOKEN_BYTES);

    bool token_can_change = config->token_file || km_config_logs_in(config);
    if (token_can_change || config->renew_token)
        KM_TRY(km_token_keeper_new(config, observer, &client->token_keeper));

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

km_status km_client_open_observed(const km_client_config *config, const km_login_observer *observer, km_client **out) {
    // A program that was built against release 1.0.0 has the fields before role_id.
    km_client_config settings = KM_CLIENT_CONFIG_INIT;
    if (config && config->size != sizeof settings && config->size != offsetof(km_client_config, role_id))
        return km_fail(KM_INVALID, "the config did not start as KM_CLIENT_CONFIG_INIT, or is of a later libkeymill");
    if (config)
        memcpy(&settings, config, config->size);
    KM_TRY(km_client_config_complete(&settings));

    km_client *client = calloc(1, sizeof *client);
    if (!client)
        return KM_OUT_OF_MEMORY;
    // A thread that was cancelled in here would leave the channel's lock held, and the next fork would wait for it.
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    km_status status = start(client, &settings, observer);
    pthread_setcancelstate(cancel_state, NULL);
    if (status.code == KM_OK)
        *out = client;
    else
        km_client_free(&client);
    return status;
}

km_status km_client_open_with(const km_client_config *config, km_client **out) {
    return km_client_open_observed(config, NULL, out);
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
