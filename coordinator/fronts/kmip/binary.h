// KMIP's own transport: binary messages, one after the other, on a TLS connection.
#pragma once

#include "common/net/stream/request_server.h"
#include "coordinator/fronts/kmip/responder.h"

km_request_protocol km_kmip_binary_protocol(km_kmip_context *context);
