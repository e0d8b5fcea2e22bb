// Calls in any namespace with the command's one token. A client of libkeymill is tied to a namespace, so this keeps a
// second one for the namespace that was called last.
#pragma once

#include "client/kmsctl/cli/command.h"

typedef struct {
    km_cli *cli;
    const char *namespace; // The one that the command runs in: --namespace, or else the token's.
    bool namespace_was_given;
    bool is_cluster_admin; // Only such a token can act outside its own namespace.
    const Pb__Token *token;
    km_client *other;
    const char *other_namespace;
} km_apply_session;

KM_RESULT km_apply_session_open(km_cli *cli, km_apply_session *out);
// As km_backoff_call. The namespace "" is for what belongs to the cluster.
KM_RESULT km_apply_session_call(km_apply_session *session, const char *namespace, km_method_id method,
                                const void *request, void *response);
// The same, with the response in an arena of the caller's.
KM_RESULT km_apply_session_rpc(km_apply_session *session, const char *namespace, km_method_id method,
                               const void *request, km_arena *arena, void *response);
void km_apply_session_free(km_apply_session *session);
