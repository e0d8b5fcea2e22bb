// The system's certificate authorities, which a process reads once for all its connections. Parsing them takes far
// longer than a handshake. Any thread may call this.
#pragma once

#include <openssl/x509_vfy.h>

// Those of the bundle, and of the folder of hashed names unless that is NULL. A process always passes the same paths,
// and both are read again when either has changed. NULL if they do not load. The caller must not change the store,
// and ends its reference with X509_STORE_free.
X509_STORE *km_system_authorities(const char *bundle, const char *folder);
