// The URLs that an OpenID Connect issuer leads to. Like the HTTP client, this is in the library km_http_client.
#pragma once

#include "common/base/arena.h"

// Where the issuer serves its discovery document.
const char *km_issuer_url_of_discovery(const char *issuer_url, km_arena *arena);
// For a URL that the issuer named: as km_http_client_check_url, and http:// only if the issuer uses that itself. `what`
// names the URL in an error.
KM_RESULT km_issuer_url_check_named(const char *issuer_url, const char *what, const char *url);
