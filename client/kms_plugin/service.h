// Serves a provider as v2.KeyManagementService on a Unix socket.
#pragma once

#include <event2/event.h>

#include "client/kms_plugin/provider.h"

typedef struct km_kms_service km_kms_service;

// Borrows the provider. The socket is owner-only, and replaces one that a dead process left.
KM_RESULT km_kms_service_open(struct event_base *base, const char *socket_path, km_kms_provider *provider,
                              km_kms_service **out);
// Takes no new connections. The loop is ended once the calls in flight are answered, or after a few seconds.
void km_kms_service_drain(km_kms_service *service);
// Waits for the calls that have begun.
void km_kms_service_free(km_kms_service **service);
