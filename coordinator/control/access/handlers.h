// The handlers of the methods on namespaces, policies, tokens, roles and logins.
#pragma once

#include "coordinator/control/context/handler_context.h"

// login.c
KM_RESULT km_handle_login(km_handler_context *context, const Pb__LoginRequest *request, Pb__LoginResponse *response);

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
KM_RESULT km_handle_get_policy(km_handler_context *context, const Pb__GetPolicyRequest *request,
                               Pb__GetPolicyResponse *response);
KM_RESULT km_handle_list_policies(km_handler_context *context, const Pb__ListPoliciesRequest *request,
                                  Pb__ListPoliciesResponse *response);
KM_RESULT km_handle_delete_policy(km_handler_context *context, const Pb__DeletePolicyRequest *request,
                                  Pb__DeletePolicyResponse *response);

// roles.c
KM_RESULT km_handle_put_role(km_handler_context *context, const Pb__PutRoleRequest *request,
                             Pb__PutRoleResponse *response);
KM_RESULT km_handle_list_roles(km_handler_context *context, const Pb__ListRolesRequest *request,
                               Pb__ListRolesResponse *response);
KM_RESULT km_handle_delete_role(km_handler_context *context, const Pb__DeleteRoleRequest *request,
                                Pb__DeleteRoleResponse *response);

// tokens.c
KM_RESULT km_handle_create_token(km_handler_context *context, const Pb__CreateTokenRequest *request,
                                 Pb__CreateTokenResponse *response);
KM_RESULT km_handle_list_tokens(km_handler_context *context, const Pb__ListTokensRequest *request,
                                Pb__ListTokensResponse *response);
KM_RESULT km_handle_revoke_token(km_handler_context *context, const Pb__RevokeTokenRequest *request,
                                 Pb__RevokeTokenResponse *response);
KM_RESULT km_handle_revoke_self(km_handler_context *context, const Pb__RevokeSelfRequest *request,
                                Pb__RevokeSelfResponse *response);
KM_RESULT km_handle_describe_self(km_handler_context *context, const Pb__DescribeSelfRequest *request,
                                  Pb__DescribeSelfResponse *response);
KM_RESULT km_handle_renew_self(km_handler_context *context, const Pb__RenewSelfRequest *request,
                               Pb__RenewSelfResponse *response);

// token_revocation.c
KM_RESULT km_handle_revoke_tokens(km_handler_context *context, const Pb__RevokeTokensRequest *request,
                                  Pb__RevokeTokensResponse *response);

// issuers.c
KM_RESULT km_handle_put_issuer(km_handler_context *context, const Pb__PutIssuerRequest *request,
                               Pb__PutIssuerResponse *response);
KM_RESULT km_handle_list_issuers(km_handler_context *context, const Pb__ListIssuersRequest *request,
                                 Pb__ListIssuersResponse *response);
KM_RESULT km_handle_delete_issuer(km_handler_context *context, const Pb__DeleteIssuerRequest *request,
                                  Pb__DeleteIssuerResponse *response);

// role_secrets.c
KM_RESULT km_handle_create_role_secret(km_handler_context *context, const Pb__CreateRoleSecretRequest *request,
                                       Pb__CreateRoleSecretResponse *response);
KM_RESULT km_handle_list_role_secrets(km_handler_context *context, const Pb__ListRoleSecretsRequest *request,
                                      Pb__ListRoleSecretsResponse *response);
KM_RESULT km_handle_revoke_role_secret(km_handler_context *context, const Pb__RevokeRoleSecretRequest *request,
                                       Pb__RevokeRoleSecretResponse *response);

// login_description.c
KM_RESULT km_handle_describe_login(km_handler_context *context, const Pb__DescribeLoginRequest *request,
                                   Pb__DescribeLoginResponse *response);
