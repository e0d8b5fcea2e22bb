// The web console's files, which are compiled into the program. They are the same for everyone, so no token is read.
#pragma once

#include "common/net/http/http_server.h"
#include "common/net/http/http_variants.h"

enum { KM_CONSOLE_FILE_COUNT = 5 };

typedef struct {
    bool is_enabled;
    char etags[KM_CONSOLE_FILE_COUNT][2][KM_HTTP_ETAG_SIZE]; // Of each file as it is, and gzipped.
} km_console;

KM_RESULT km_console_open(km_console *console, bool is_enabled);
// /ui and what is under it. If the console is enabled, also /.
bool km_console_has_path(const km_console *console, km_span path);
// Answers at once.
void km_console_serve(const km_console *console, km_http_connection *connection, const km_http_request *request);
