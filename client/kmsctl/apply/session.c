#include "client/kmsctl/apply/session.h"

#include "client/kmsctl/cli/backoff.h"
#include "client/lib/client.h"

km_status km_apply_session_open(km_cli *cli, km_apply_session *out) {
    Pb__DescribeSelfResponse *self;
    KM_TRY(km_backoff_call(cli, KM_METHOD_DESCRIBE_SELF, NULL, &self));
    const Pb__Token *token = self->token;
    if (!token)
        return km_fail(KM_INTERNAL, "the coordinator did not describe the token");

    km_client_config config = km_cli_client_config(cli);
    KM_TRY(km_client_config_complete(&config));
    *out = (km_apply_session){.cli = cli,
                              .namespace = config.namespace_name ? config.namespace_name : token->namespace_,
                              .namespace_was_given = config.namespace_name != NULL,
                              .token = token};
    for (size_t i = 0; i < token->n_policies; i++)
        if (strcmp(token->policies[i], KM_ADMIN_POLICY) == 0)
            out->is_cluster_admin = strcmp(token->namespace_, KM_DEFAULT_NAMESPACE) == 0;
    return KM_SUCCESS;
}

static KM_RESULT open_other(km_apply_session *session, const char *namespace) {
    if (session->other && strcmp(session->other_namespace, namespace) == 0)
        return KM_SUCCESS;
    km_client_free(&session->other);
    session->other_namespace = namespace;
    return km_cli_connect_in(session->cli, namespace, &session->other);
}

km_status km_apply_session_rpc(km_apply_session *session, const char *namespace, km_method_id method,
                               const void *request, km_arena *arena, void *response) {
    // The command's own namespace may be one that is yet to be made.
    namespace = *namespace ? namespace : session->token->namespace_;
    if (strcmp(namespace, session->namespace) == 0)
        return km_backoff_rpc(session->cli->client, method, request, arena, response);
    KM_TRY(open_other(session, namespace));
    return km_backoff_rpc(session->other, method, request, arena, response);
}

km_status km_apply_session_call(km_apply_session *session, const char *namespace, km_method_id method,
                                const void *request, void *response) {
    return km_apply_session_rpc(session, namespace, method, request, &session->cli->arena, response);
}

void km_apply_session_free(km_apply_session *session) {
    km_client_free(&session->other);
}
