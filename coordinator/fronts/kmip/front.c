// The front for KMIP's clients: one port with mutual TLS, for binary messages and for HTTPS.
#include "coordinator/fronts/front.h"

#include <stdlib.h>

#include "coordinator/fronts/kmip/binary.h"
#include "coordinator/fronts/kmip/https.h"
#include "coordinator/fronts/kmip/request.h"

typedef struct {
    km_kmip_context kmip;
    km_tls *tls;
    km_http_server *server;
    atomic_size_t charged_bytes; // All instances use the first one's.
} kmip_front;

static const km_option options[] = {
    {"kmip-listen", KM_OPTION_TEXT, "HOST:PORT", .help = "Serve KMIP here, over mutual TLS. Its usual port is 5696"},
    {"kmip-client-ca", KM_OPTION_TEXT, "FILE", .help = "The authority of KMIP clients, in place of --client-ca"},
    {"kmip-tls-cert", KM_OPTION_TEXT, "FILE", .help = "The certificate that KMIP clients see, in place of --tls-cert"},
    {"kmip-tls-key", KM_OPTION_TEXT, "FILE", .help = "Its private key"},
    {"kmip-tls-min-version", KM_OPTION_TEXT, "VERSION",
     .help = "The oldest TLS that KMIP clients may use, in place of --tls-min-version"},
    {"kmip-max-connections", KM_OPTION_NUMBER, "N", "4096", "Past this, the longest idle one is closed", .min = 1,
     .max = 1000000},
    {"kmip-io-timeout", KM_OPTION_DURATION, "TIME", "10s",
     "How long a client may take to send a request, or leave a response unread", .min = 100},
    {"kmip-idle-timeout", KM_OPTION_DURATION, "TIME", "1h", "When an unused connection is closed", .min = 100},
    {0},
};

// It offers no protocols by ALPN, because a client that names only others would then be refused.
static KM_RESULT open_tls(const km_front_context *context, km_tls **out) {
    km_tls_config config = context->tls;
    config.role = KM_TLS_MUTUAL_SERVER;
    config.ca_file = km_options_text(context->options, "kmip-client-ca") ?: config.ca_file;
    if (km_options_given(context->options, "kmip-tls-cert") || km_options_given(context->options, "kmip-tls-key")) {
        config.cert_file = km_options_text(context->options, "kmip-tls-cert");
        config.key_file = km_options_text(context->options, "kmip-tls-key");
    }
    if (km_options_given(context->options, "kmip-tls-min-version"))
        KM_TRY(km_front_read_tls_version(context->options, "kmip-tls-min-version", &config));

    if (!config.cert_file || !config.key_file)
        return km_fail(KM_INVALID, "--kmip-listen needs TLS, even on loopback; give --tls-cert and --tls-key, or "
                                   "--kmip-tls-cert and --kmip-tls-key");
    if (!config.ca_file)
        return km_fail(KM_INVALID, "--kmip-listen knows its clients by their certificates; give their authority in "
                                   "--kmip-client-ca or --client-ca");
    return km_tls_open(&config, out);
}

static KM_RESULT open_server(kmip_front *front, const km_front_context *context) {
    const kmip_front *first = context->first;
    if (!first)
        KM_TRY(open_tls(context, &front->tls));

    int64_t io_timeout_ms = km_options_number(context->options, "kmip-io-timeout");
    const km_request_protocol binary = km_kmip_binary_protocol(&front->kmip);
    const km_http_config config = {
        .stream = {.address = km_options_text(context->options, "kmip-listen"),
                   .tls = front->tls,
                   .max_connections = context->max_connections,
                   .write_timeout_ms = io_timeout_ms,
                   .ends_with_certificate = true,
                   .loop = context->loop},
        .max_body_bytes = KM_KMIP_MAX_MESSAGE_BYTES,
        .max_buffered_bytes = context->memory->bytes[KM_BOUND_KMIP_BUFFERED],
        .request_timeout_ms = io_timeout_ms,
        .idle_timeout_ms = km_options_number(context->options, "kmip-idle-timeout"),
        .sibling = first ? first->server : NULL,
        .other_protocol = &binary,
    };
    const km_http_events events = km_kmip_https_events(&front->kmip);
    return km_http_server_open(context->loop->base, &config, &events, &front->server);
}

static void stop(void *state) {
    kmip_front *front = state;
    km_http_server_free(&front->server);
    km_kmip_sessions_free(&front->kmip.sessions);
    km_tls_free(&front->tls);
    km_buffer_free(&front->kmip.sequences.scratch);
    free(front);
}

static KM_RESULT start(const km_front_context *context, void **state) {
    kmip_front *front = KM_NEW(kmip_front), *first = context->first ?: front;
    front->kmip = (km_kmip_context){.sequences = {.base = context->loop->base,
                                                  .submitter = context->submitter,
                                                  .charged_bytes = &first->charged_bytes,
                                                  .max_charged_bytes = context->memory->bytes[KM_BOUND_KMIP_OPEN],
                                                  .memory_limit_bytes = context->memory->limit_bytes,
                                                  .failed = km_kmip_step_failed},
                                    .sessions = km_kmip_sessions_new(context->submitter)};
    km_status status = open_server(front, context);
    if (status.code == KM_OK)
        *state = front;
    else
        stop(front);
    return status;
}

static unsigned wanted_connections(const km_options *given, const km_memory_bounds *memory) {
    return km_options_text(given, "kmip-listen") ? km_memory_bounds_connections(memory, given, "kmip-max-connections")
                                                 : 0;
}

static void drain(void *state) {
    km_http_server_drain(((kmip_front *)state)->server);
}

static bool is_answering(void *state) {
    return km_http_server_is_answering(((kmip_front *)state)->server);
}

const km_front km_kmip_front = {.name = "kmip",
                                .options = options,
                                .wanted_connections = wanted_connections,
                                .start = start,
                                .drain = drain,
                                .is_answering = is_answering,
                                .stop = stop};
