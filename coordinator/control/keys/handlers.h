// The handlers of the methods on keys and their versions.
#pragma once

#include "coordinator/control/context/handler_context.h"

// key_create.c
KM_RESULT km_handle_create_key(km_handler_context *context, const Pb__CreateKeyRequest *request,
                               Pb__CreateKeyResponse *response);
KM_RESULT km_handle_rotate_key(km_handler_context *context, const Pb__RotateKeyRequest *request,
                               Pb__RotateKeyResponse *response);

// key_delete.c
KM_RESULT km_handle_delete_key(km_handler_context *context, const Pb__DeleteKeyRequest *request,
                               Pb__DeleteKeyResponse *response);
KM_RESULT km_handle_undelete_key(km_handler_context *context, const Pb__UndeleteKeyRequest *request,
                                 Pb__UndeleteKeyResponse *response);

// key_export.c
KM_RESULT km_handle_get_public_key(km_handler_context *context, const Pb__GetPublicKeyRequest *request,
                                   Pb__GetPublicKeyResponse *response);
KM_RESULT km_handle_export_key(km_handler_context *context, const Pb__ExportKeyRequest *request,
                               Pb__ExportKeyResponse *response);

// key_import.c
KM_RESULT km_handle_get_import_key(km_handler_context *context, const Pb__GetImportKeyRequest *request,
                                   Pb__GetImportKeyResponse *response);
KM_RESULT km_handle_import_key(km_handler_context *context, const Pb__ImportKeyRequest *request,
                               Pb__ImportKeyResponse *response);
KM_RESULT km_handle_import_key_version(km_handler_context *context, const Pb__ImportKeyVersionRequest *request,
                                       Pb__ImportKeyVersionResponse *response);

// key_list.c
KM_RESULT km_handle_describe_key(km_handler_context *context, const Pb__DescribeKeyRequest *request,
                                 Pb__DescribeKeyResponse *response);
KM_RESULT km_handle_list_keys(km_handler_context *context, const Pb__ListKeysRequest *request,
                              Pb__ListKeysResponse *response);

// key_trim.c
KM_RESULT km_handle_trim_key(km_handler_context *context, const Pb__TrimKeyRequest *request,
                             Pb__TrimKeyResponse *response);
KM_RESULT km_handle_untrim_key(km_handler_context *context, const Pb__UntrimKeyRequest *request,
                               Pb__UntrimKeyResponse *response);

// key_update.c
KM_RESULT km_handle_update_key(km_handler_context *context, const Pb__UpdateKeyRequest *request,
                               Pb__UpdateKeyResponse *response);

// key_certificate.c
KM_RESULT km_handle_create_csr(km_handler_context *context, const Pb__CreateCsrRequest *request,
                               Pb__CreateCsrResponse *response);
KM_RESULT km_handle_set_certificate_chain(km_handler_context *context, const Pb__SetCertificateChainRequest *request,
                                          Pb__SetCertificateChainResponse *response);
