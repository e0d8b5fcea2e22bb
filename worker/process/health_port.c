#include "worker/process/health_port.h"

static void respond(km_http_connection *connection, unsigned status, const char *text) {
    KM_AUTO(km_buffer) line = {0};
    km_buffer_printf(&line, "%s\n", text);
    km_http_respond(connection, status, "text/plain; charset=utf-8", km_buffer_span(&line));
}

static void on_request(void *context, km_http_connection *connection, const km_http_request *request) {
    const km_health_port *port = context;
    if (km_span_is(request->path, "/livez")) {
        respond(connection, 200, "ok");
    } else if (km_span_is(request->path, "/readyz")) {
        km_status status = port->readiness(port->context);
        if (status.code == KM_OK)
            respond(connection, 200, "ok");
        else
            respond(connection, 503, status.message);
    } else {
        respond(connection, 404, "this port serves /livez and /readyz");
    }
}

km_status km_health_port_open(km_health_port *port, struct event_base *base, const char *address) {
    if (!address || !address[0])
        return KM_SUCCESS;
    km_http_config config = {.stream = {.address = address, .holds_no_secrets = true}};
    km_http_events events = {.request = on_request, .context = port};
    return km_http_server_open(base, &config, &events, &port->server);
}

void km_health_port_free(km_health_port *port) {
    km_http_server_free(&port->server);
}
