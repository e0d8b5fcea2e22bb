// The handlers of the methods on namespaces, policies and tokens.
#pragma once

#include "coordinator/control/context/handler_context.h"

// namespaces.c
KM_RESULT km_handle_create_namespace(km_handler_context *context, const Pb__CreateNamespaceRequest *request,
                                     Pb__CreateNamespaceResponse *response);
KM_RESULT km_handle_list_namespaces(km_handler_context *context, const Pb__ListNamespacesRequest *request,
                                    Pb__ListNamespacesResponse *response);
KM_RESULT km_handle_delete_namespace(km_handler_context *context, const Pb__DeleteNamespaceRequest *request,
                                     Pb__DeleteNamespaceResponse *response);

// policies.c
KM_RESULT km_handle_put_policy(km_handler_context *context, const Pb__PutPolicyRequest *request,
                               Pb__PutPolicyResponse *response);
KM_RESULT km_handle_check_policy(km_handler_context *context, const Pb__CheckPolicyRequest *request,
                                 Pb__CheckPolicyResponse *response);
KM_RESULT km_handle_get_policy(km_handler_context *context, const Pb__GetPolicyRequest *request,
                               Pb__GetPolicyResponse *response);
KM_RESULT km_handle_list_policies(km_handler_context *context, const Pb__ListPoliciesRequest *request,
                                  Pb__ListPoliciesResponse *response);
KM_RESULT km_handle_delete_policy(km_handler_context *context, const Pb__DeletePolicyRequest *request,
                                  Pb__DeletePolicyResponse *response);

// tokens.c
KM_RESULT km_handle_create_token(km_handler_context *context, const Pb__CreateTokenRequest *request,
                                 Pb__CreateTokenResponse *response);
// For a CreateTokenResponse.
extern const km_reply_secret km_created_token_secret;
KM_RESULT km_handle_describe_self(km_handler_context *context, const Pb__DescribeSelfRequest *request,
                                  Pb__DescribeSelfResponse *response);
KM_RESULT km_handle_renew_self(km_handler_context *context, const Pb__RenewSelfRequest *request,
                               Pb__RenewSelfResponse *response);

// token_revocation.c
KM_RESULT km_handle_list_tokens(km_handler_context *context, const Pb__ListTokensRequest *request,
                                Pb__ListTokensResponse *response);
KM_RESULT km_handle_revoke_token(km_handler_context *context, const Pb__RevokeTokenRequest *request,
                                 Pb__RevokeTokenResponse *response);
KM_RESULT km_handle_revoke_self(km_handler_context *context, const Pb__RevokeSelfRequest *request,
                                Pb__RevokeSelfResponse *response);
KM_RESULT km_handle_revoke_tokens(km_handler_context *context, const Pb__RevokeTokensRequest *request,
                                  Pb__RevokeTokensResponse *response);

// access_check.c
KM_RESULT km_handle_check_access(km_handler_context *context, const Pb__CheckAccessRequest *request,
                                 Pb__CheckAccessResponse *response);

// own_grants.c
KM_RESULT km_handle_list_own_grants(km_handler_context *context, const Pb__ListOwnGrantsRequest *request,
                                    Pb__ListOwnGrantsResponse *response);

// key_rules.c
KM_RESULT km_handle_list_key_rules(km_handler_context *context, const Pb__ListKeyRulesRequest *request,
                                   Pb__ListKeyRulesResponse *response);
