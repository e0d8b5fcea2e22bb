// The database's URL: checking it, connecting with it, and keeping its password out of errors.
#pragma once

#include <libpq-fe.h>

#include "common/base/span.h"

// Start with {0}.
typedef struct {
    km_secret text, password;
} km_database_url;

KM_RESULT km_database_url_parse(km_span text, km_database_url *out);
// Blocks for up to the URL's connect_timeout on each host. It takes only a server that accepts writes.
KM_RESULT km_database_url_connect(const km_database_url *url, PGconn **out);
// Whether no server answers, or one says that it is starting or stopping. It blocks as long as connecting does. A
// server that refuses the user or lacks the database is not down, and neither is one whose settings libpq will not try.
bool km_database_url_is_down(const km_database_url *url);
// A failure with libpq's or the server's words, on one line and without the password.
KM_RESULT km_database_url_fail(const km_database_url *url, km_code code, const char *what, const char *reason);
void km_database_url_free(km_database_url *url);
