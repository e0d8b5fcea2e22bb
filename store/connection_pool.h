// The connections that a process has to PostgreSQL, which its stores borrow for a statement or a transaction. The pool
// grows when its connections are busy, shares those that it has when the server gives no more, and closes idle ones.
// Any thread may call it. Only store/ includes this; store.h has what others need.
#pragma once

#include <libpq-fe.h>

#include "store/store.h"

// A borrower with priority goes first, and the others always leave it one connection, unless there is only one.
// *generation goes back with the connection, which is closed then if the pool has moved to another server meanwhile.
KM_RESULT km_connection_pool_borrow(km_connection_pool *pool, bool priority, PGconn **out, unsigned *generation);
// A connection that is not `sound` is closed, and the idle ones with it: they lead to the same server.
void km_connection_pool_return(km_connection_pool *pool, bool priority, PGconn *connection, unsigned generation,
                               bool sound);
// The server has turned read-only, as after a switchover or on a full disk. The connections go on serving reads until
// a host of the URL takes writes.
void km_connection_pool_seek_writable(km_connection_pool *pool);
// A failure with libpq's or the server's words, on one line and without the password.
KM_RESULT km_connection_pool_fail(km_connection_pool *pool, km_code code, const char *what, const char *reason);

// Whether a statement was late or gave up on a lock, and nobody has yet seen that commits complete.
bool km_connection_pool_doubts_commits(const km_connection_pool *pool);
void km_connection_pool_doubt_commits(km_connection_pool *pool, bool doubt);
