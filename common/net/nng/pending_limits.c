#include "common/net/nng/pending_limits.h"

#include <stdatomic.h>

#include "common/base/clock.h"
#include "common/base/log.h"

#define REPORT_EVERY_US (10 * KM_US_PER_SECOND)

static km_pending_verdict take_prefix(km_pending_meter *meter) {
    size_t message_bytes = 0;
    km_span prefix = {meter->prefix, meter->prefix_len};
    if (km_nng_read_prefix(prefix, meter->on_unix_socket, &message_bytes).code != KM_OK)
        return KM_PENDING_BAD_PREFIX;

    meter->announced_bytes += meter->prefix_len + message_bytes;
    meter->prefix_len = 0;
    if (KM_NNG_GREETING_BYTES + meter->announced_bytes > KM_MAX_PENDING_BYTES)
        return KM_PENDING_TOO_MANY_BYTES;
    return ++meter->messages > KM_MAX_PENDING_MESSAGES ? KM_PENDING_TOO_MANY_MESSAGES : KM_PENDING_OK;
}

km_pending_verdict km_pending_meter_add(km_pending_meter *meter, km_span bytes) {
    size_t start = meter->seen_bytes;
    meter->seen_bytes += bytes.len;

    km_pending_verdict verdict = KM_PENDING_OK;
    while (verdict == KM_PENDING_OK) {
        size_t next_prefix_byte = KM_NNG_GREETING_BYTES + meter->announced_bytes + meter->prefix_len;
        if (next_prefix_byte >= meter->seen_bytes)
            break;
        meter->prefix[meter->prefix_len++] = bytes.data[next_prefix_byte - start];
        if (meter->prefix_len == km_nng_prefix_bytes(meter->on_unix_socket))
            verdict = take_prefix(meter);
    }
    return verdict;
}

void km_pending_report(const char *address, km_pending_verdict verdict) {
    static const char *const causes[KM_PENDING_VERDICTS] = {
        [KM_PENDING_BAD_PREFIX] = "it sent something that is not an nng message",
        [KM_PENDING_TOO_MANY_BYTES] = "it sent or announced too many bytes",
        [KM_PENDING_TOO_MANY_MESSAGES] = "it sent too many messages",
        [KM_PENDING_TOO_SLOW] = "it took too long",
        [KM_PENDING_NO_ROOM] = "the port is full",
        [KM_PENDING_NO_CPU_TIME] = "TLS handshakes have used up their share of the CPU",
    };
    static _Atomic int64_t quiet_until_us[KM_PENDING_VERDICTS];

    int64_t now_us = km_now_us(), until_us = quiet_until_us[verdict];
    if (now_us >= until_us &&
        atomic_compare_exchange_strong(&quiet_until_us[verdict], &until_us, now_us + REPORT_EVERY_US))
        km_log(KM_LOG_WARNING, "closed a connection that had not joined as a worker", "address", address, "cause",
               causes[verdict]);
}
