#include "coordinator/fronts/console/console.h"

#include <stdio.h>

#define PATH_PREFIX "/ui/"

#define SECURITY_HEADERS                                                                                 \
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " \
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "                  \
    "require-trusted-types-for 'script'; trusted-types 'none'\r\n"                                       \
    "X-Frame-Options: DENY\r\n"                                                                          \
    "Referrer-Policy: no-referrer\r\n"                                                                   \
    "Cross-Origin-Opener-Policy: same-origin\r\n"                                                        \
    "Cross-Origin-Resource-Policy: same-origin\r\n" KM_HTTP_NO_SNIFFING
#define MESSAGE_HEADERS SECURITY_HEADERS KM_HTTP_NO_STORE

// coordinator/CMakeLists.txt makes these arrays.
#define DECLARE(name)                                                         \
    extern const unsigned char km_console_##name[], km_console_##name##_gz[]; \
    extern const size_t km_console_##name##_len, km_console_##name##_gz_len
DECLARE(index_html);
DECLARE(icon_svg);
DECLARE(console_js);
DECLARE(console_css);
DECLARE(charts_js);

#define FORMS(name)                                             \
    {                                                           \
        {km_console_##name, &km_console_##name##_len}, {        \
            km_console_##name##_gz, &km_console_##name##_gz_len \
        }                                                       \
    }
enum { PLAIN, GZIPPED, FORM_COUNT };

static const struct {
    const char *name, *content_type;
    struct {
        const unsigned char *data;
        const size_t *len;
    } forms[FORM_COUNT];
} files[KM_CONSOLE_FILE_COUNT] = {
    {.name = "index.html", .content_type = "text/html; charset=utf-8", .forms = FORMS(index_html)},
    {.name = "icon.svg", .content_type = "image/svg+xml", .forms = FORMS(icon_svg)},
    {.name = "console.js", .content_type = "text/javascript; charset=utf-8", .forms = FORMS(console_js)},
    {.name = "console.css", .content_type = "text/css; charset=utf-8", .forms = FORMS(console_css)},
    {.name = "charts.js", .content_type = "text/javascript; charset=utf-8", .forms = FORMS(charts_js)},
};

static km_span body_of(size_t file, size_t form) {
    return (km_span){files[file].forms[form].data, *files[file].forms[form].len};
}

km_status km_console_open(km_console *console, bool is_enabled) {
    console->is_enabled = is_enabled;
    for (size_t file = 0; is_enabled && file < KM_COUNT(files); file++)
        for (size_t form = 0; form < FORM_COUNT; form++)
            KM_TRY(km_http_etag(body_of(file, form), console->etags[file][form]));
    return KM_SUCCESS;
}

bool km_console_has_path(const km_console *console, km_span path) {
    return km_span_starts_with(path, PATH_PREFIX) || km_span_is(path, "/ui") ||
           (console->is_enabled && km_span_is(path, "/"));
}

static void send_message(km_http_connection *connection, unsigned status, const char *headers, const char *text) {
    km_http_respond_with(connection, status, "text/plain; charset=utf-8", headers, km_span_of(text));
}

// The files' names stay the same from one release to the next, so a browser has to ask whether they have changed.
static void send_file(const km_console *console, km_http_connection *connection, const km_http_request *request,
                      size_t file) {
    size_t form = km_http_accepts_gzip(request) ? GZIPPED : PLAIN;
    const char *etag = console->etags[file][form];
    bool is_known = km_http_client_has(request, etag);
    char headers[sizeof SECURITY_HEADERS + 160];
    snprintf(headers, sizeof headers,
             SECURITY_HEADERS "Cache-Control: no-cache\r\nVary: Accept-Encoding\r\nETag: %s\r\n%s", etag,
             form == GZIPPED && !is_known ? "Content-Encoding: gzip\r\n" : "");
    km_http_respond_with(connection, is_known ? 304 : 200, files[file].content_type, headers, body_of(file, form));
}

void km_console_serve(const km_console *console, km_http_connection *connection, const km_http_request *request) {
    km_http_set_from_stranger(connection);
    if (!console->is_enabled)
        return send_message(connection, 404, MESSAGE_HEADERS,
                            "The console is off. Start keymill-coordinator with --console to serve it here.\n");
    if (!km_span_is(request->method, "GET") && !km_span_is(request->method, "HEAD"))
        return send_message(connection, 405, MESSAGE_HEADERS "Allow: GET, HEAD\r\n",
                            "The console's files can only be read.\n");
    // The address is relative, so that it also holds behind a proxy that puts a prefix before the paths.
    if (!km_span_starts_with(request->path, PATH_PREFIX))
        return send_message(connection, 302, MESSAGE_HEADERS "Location: ui/\r\n", "The console is at ui/.\n");

    km_span name = km_span_from(request->path, strlen(PATH_PREFIX));
    if (name.len == 0)
        name = km_span_of("index.html");
    for (size_t file = 0; file < KM_COUNT(files); file++)
        if (km_span_is(name, files[file].name))
            return send_file(console, connection, request, file);
    send_message(connection, 404, MESSAGE_HEADERS, "The console has no such file.\n");
}
