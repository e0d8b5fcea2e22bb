// The expiry of a peer's certificate, on ports that end such a connection gracefully. TLS checks the date only in the
// handshake. These functions parse the date each time, so they are not for every request.
#pragma once

#include <openssl/x509.h>

#include "common/base/clock.h"
#include "common/net/stream/stream_server.h"

// The km_now_us time at which it expires, or INT64_MAX without a certificate. Bytes must have been received.
static inline int64_t km_stream_certificate_end_us(const km_stream *stream) {
    const X509 *certificate = km_stream_certificate(stream);
    struct tm end;
    if (!certificate || !ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end))
        return INT64_MAX;
    return timegm(&end) * KM_US_PER_SECOND - km_unix_us() + km_now_us();
}

// As km_stream_identity, but empty once the certificate has expired.
static inline const char *km_stream_unexpired_identity(const km_stream *stream) {
    return km_stream_certificate_end_us(stream) > km_now_us() ? km_stream_identity(stream) : "";
}
