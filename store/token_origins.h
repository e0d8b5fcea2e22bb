// The record of which token made another. token_search.h follows it. Functions that write need an open change.
#pragma once

#include <keymill/backup/v1/backup.pb-c.h>

#include "store/row_batch.h"
#include "store/transaction.h"

#define KM_TOKEN_ORIGIN_COLUMNS "accessor, namespace, parent_accessor, ends_with_parent, create_time"
// The audit records in which `accessor` made the token `subject`, spelled as in their partial index.
#define KM_SQL_MADE_A_TOKEN "operation = 'token.create' AND outcome = 'ok'"
// A row of token_origins that is old, and leads to no token. Pruning it may make its parent's row such a one.
#define KM_SQL_UNUSED_TOKEN_ORIGIN                                                                           \
    "create_time < " KM_SQL_NOW " - 30 * 86400"                                                              \
    " AND NOT EXISTS (SELECT FROM tokens t"                                                                  \
    "  WHERE t.namespace = token_origins.namespace AND t.accessor = token_origins.accessor)"                 \
    " AND NOT EXISTS (SELECT FROM token_origins child WHERE child.parent_accessor = token_origins.accessor)" \
    " AND NOT EXISTS (SELECT FROM audit_records a WHERE a.accessor COLLATE \"C\" = token_origins.accessor "  \
    "AND " KM_SQL_MADE_A_TOKEN ")"

// For a new token that has a parent.
KM_RESULT km_store_put_token_origin(km_store *store, const Pb__Token *token);
// Call it before audit records up to that sequence are deleted. It saves what only they know: who made the tokens of
// release 1.0.0.
KM_RESULT km_store_keep_token_origins(km_store *store, int64_t last_audit_sequence);

KM_RESULT km_store_restore_token_origin(km_row_batch *batch, const Pb__BackupTokenOrigin *origin);
// Sends the batch. If a token ends with its parent, release 1.0.0 can no longer start on this database.
KM_RESULT km_store_finish_token_origins(km_store *store, km_row_batch *batch);
