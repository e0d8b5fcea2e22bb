// KMIP over HTTPS, at the paths and with the statuses of Cosmian's KMS.
#pragma once

#include "common/net/http/http_server.h"
#include "coordinator/fronts/kmip/responder.h"

km_http_events km_kmip_https_events(km_kmip_context *context);
