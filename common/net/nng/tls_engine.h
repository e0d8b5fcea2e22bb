// OpenSSL as nng's TLS engine. nng's own engine has no TLS 1.3 and does not say who the peer is.
#pragma once

#include <nng/nng.h>
#include <nng/supplemental/tls/tls.h>

#include "common/net/nng/link.h"

// Settings for a listener (server_name is NULL) or a dialer. Free them with nng_tls_config_free. A socket must have
// been opened before, or nng replaces the engine with its own.
KM_RESULT km_tls_engine_config(km_tls *tls, const char *server_name, nng_tls_config **out);
// Why the last connection with these settings failed. KM_OK if none has, or if a later one worked.
KM_RESULT km_tls_engine_failure(const nng_tls_config *config);
// Sets the peer's fingerprint. It is empty for a pipe without a verified certificate.
void km_tls_engine_describe_peer(nng_pipe pipe, km_peer *out);
// Lifts the limits of pending_limits.h and handshake_budget.h from a listener's pipe. Other pipes are left as they are.
void km_tls_engine_admit(nng_pipe pipe);
