// The handlers of the methods on objects and attributes.
#pragma once

#include "coordinator/control/context/handler_context.h"

// key_search.c
KM_RESULT km_handle_search_keys(km_handler_context *context, const Pb__SearchKeysRequest *request,
                                Pb__SearchKeysResponse *response);

// object_create.c
KM_RESULT km_handle_create_object(km_handler_context *context, const Pb__CreateObjectRequest *request,
                                  Pb__CreateObjectResponse *response);

// object_export.c
KM_RESULT km_handle_export_object(km_handler_context *context, const Pb__ExportObjectRequest *request,
                                  Pb__ExportObjectResponse *response);

// object_update.c
KM_RESULT km_handle_describe_object(km_handler_context *context, const Pb__DescribeObjectRequest *request,
                                    Pb__DescribeObjectResponse *response);
KM_RESULT km_handle_update_object(km_handler_context *context, const Pb__UpdateObjectRequest *request,
                                  Pb__UpdateObjectResponse *response);
KM_RESULT km_handle_set_object_state(km_handler_context *context, const Pb__SetObjectStateRequest *request,
                                     Pb__SetObjectStateResponse *response);
KM_RESULT km_handle_destroy_object(km_handler_context *context, const Pb__DestroyObjectRequest *request,
                                   Pb__DestroyObjectResponse *response);
