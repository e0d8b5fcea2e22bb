// The handlers of logins, and of the methods on issuers, roles and their secrets.
#pragma once

#include "coordinator/control/context/handler_context.h"

// login.c
KM_RESULT km_handle_login(km_handler_context *context, const Pb__LoginRequest *request, Pb__LoginResponse *response);
// For a LoginResponse.
extern const km_reply_secret km_login_secret;

// login_description.c
KM_RESULT km_handle_describe_login(km_handler_context *context, const Pb__DescribeLoginRequest *request,
                                   Pb__DescribeLoginResponse *response);

// issuers.c
KM_RESULT km_handle_put_issuer(km_handler_context *context, const Pb__PutIssuerRequest *request,
                               Pb__PutIssuerResponse *response);
KM_RESULT km_handle_list_issuers(km_handler_context *context, const Pb__ListIssuersRequest *request,
                                 Pb__ListIssuersResponse *response);
KM_RESULT km_handle_delete_issuer(km_handler_context *context, const Pb__DeleteIssuerRequest *request,
                                  Pb__DeleteIssuerResponse *response);

// roles.c
KM_RESULT km_handle_put_role(km_handler_context *context, const Pb__PutRoleRequest *request,
                             Pb__PutRoleResponse *response);
KM_RESULT km_handle_list_roles(km_handler_context *context, const Pb__ListRolesRequest *request,
                               Pb__ListRolesResponse *response);
KM_RESULT km_handle_delete_role(km_handler_context *context, const Pb__DeleteRoleRequest *request,
                                Pb__DeleteRoleResponse *response);

// role_secrets.c
KM_RESULT km_handle_create_role_secret(km_handler_context *context, const Pb__CreateRoleSecretRequest *request,
                                       Pb__CreateRoleSecretResponse *response);
KM_RESULT km_handle_list_role_secrets(km_handler_context *context, const Pb__ListRoleSecretsRequest *request,
                                      Pb__ListRoleSecretsResponse *response);
KM_RESULT km_handle_revoke_role_secret(km_handler_context *context, const Pb__RevokeRoleSecretRequest *request,
                                       Pb__RevokeRoleSecretResponse *response);
// For a CreateRoleSecretResponse.
extern const km_reply_secret km_role_secret_id;

// by_code.c
KM_RESULT km_handle_get_authorization_url(km_handler_context *context, const Pb__GetAuthorizationUrlRequest *request,
                                          Pb__GetAuthorizationUrlResponse *response);
KM_RESULT km_handle_login_with_code(km_handler_context *context, const Pb__LoginWithCodeRequest *request,
                                    Pb__LoginWithCodeResponse *response);
// For a LoginWithCodeResponse.
extern const km_reply_secret km_code_login_secret;
