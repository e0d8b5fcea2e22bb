#include "client/lib/login.h"

#include "client/lib/blocking.h"
#include "common/base/fallible.h"
#include "common/system/file.h"

bool km_config_has_approle(const km_client_config *config) {
    return config->role_id || config->role_id_file || config->secret_id || config->secret_id_file;
}

bool km_config_logs_in(const km_client_config *config) {
    return config->role || km_config_has_approle(config);
}

// Leaves *field as it is if there is neither a value nor a file.
static KM_RESULT read_proof(const char *value, const char *file, km_secret *kept, const char **field) {
    if (!value && !file)
        return KM_SUCCESS;
    KM_TRY(value ? km_secret_try_copy(km_span_trim(km_span_of(value)), kept) : km_file_read_secret(file, kept));
    *field = (const char *)kept->data;
    return KM_SUCCESS;
}

km_status km_log_in(km_channel *channel, const km_client_config *config, km_arena *arena, Pb__LoginResponse **out) {
    KM_AUTO(km_secret) jwt = {0};
    KM_AUTO(km_secret) role_id = {0};
    KM_AUTO(km_secret) secret_id = {0};
    Pb__LoginRequest request = PB__LOGIN_REQUEST__INIT;
    if (config->role)
        request.role = config->role;
    KM_TRY(read_proof(NULL, config->jwt_file, &jwt, &request.jwt));
    KM_TRY(read_proof(config->role_id, config->role_id_file, &role_id, &request.role_id));
    KM_TRY(read_proof(config->secret_id, config->secret_id_file, &secret_id, &request.secret_id));

    KM_TRY(km_blocking_rpc(channel, (km_submission){.method = KM_METHOD_LOGIN}, &request, arena, out));
    return *(*out)->secret ? KM_SUCCESS : km_fail(KM_INTERNAL, "the login gave no token");
}
