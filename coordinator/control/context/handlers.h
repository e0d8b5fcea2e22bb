// Every handler. table.c gives each its method.
#pragma once

#include "coordinator/control/context/handler_context.h"

km_handler km_handle_create_key, km_handle_rotate_key;                                   // key_create.c
km_handler km_handle_describe_key, km_handle_list_keys;                                  // key_list.c
km_handler km_handle_update_key;                                                         // key_update.c
km_handler km_handle_trim_key, km_handle_untrim_key;                                     // key_trim.c
km_handler km_handle_delete_key, km_handle_undelete_key;                                 // key_delete.c
km_handler km_handle_get_public_key, km_handle_export_key;                               // key_export.c
km_handler km_handle_get_import_key, km_handle_import_key, km_handle_import_key_version; // key_import.c

km_handler km_handle_create_namespace, km_handle_list_namespaces, km_handle_delete_namespace;            // namespaces.c
km_handler km_handle_put_policy, km_handle_get_policy, km_handle_list_policies, km_handle_delete_policy; // policies.c
km_handler km_handle_create_token, km_handle_list_tokens, km_handle_revoke_token;                        // tokens.c
km_handler km_handle_describe_self, km_handle_renew_self, km_handle_revoke_self;                         // tokens.c

km_handler km_handle_put_role, km_handle_list_roles, km_handle_delete_role; // roles.c
km_handler km_handle_login;                                                 // login.c

km_handler km_handle_list_audit, km_handle_verify_audit;                      // audit.c
km_handler km_handle_get_cluster_status, km_handle_drain;                     // cluster.c
km_handler km_handle_list_cards;                                              // cards.c
km_handler km_handle_revoke_certificate, km_handle_list_revoked_certificates; // certificates.c
