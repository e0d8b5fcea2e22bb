// Walks over whole tables, for backups and for `kmsctl doctor`. Each reads a page at a time, and what a visitor is
// given lasts until it returns. A visitor may use the store; its failure ends the walk.
#pragma once

#include "store/token_origins.h"
#include "store/wrapped_imports.h"

typedef KM_RESULT km_key_visitor(void *context, const char *id, const char *namespace, const char *name);
// Every key in any state. The names are not authenticated: read the key by its id.
KM_RESULT km_store_each_key(km_store *store, km_key_visitor *visit, void *context);

// `token` is NULL if the row fails authentication.
typedef KM_RESULT km_token_visitor(void *context, km_span hash, const char *accessor, Pb__Token *token);
KM_RESULT km_store_each_token(km_store *store, km_token_visitor *visit, void *context);

typedef KM_RESULT km_token_origin_visitor(void *context, Pb__BackupTokenOrigin *origin);
KM_RESULT km_store_each_token_origin(km_store *store, km_token_origin_visitor *visit, void *context);

typedef KM_RESULT km_wrapped_import_visitor(void *context, Pb__BackupWrappedImport *row);
KM_RESULT km_store_each_wrapped_import(km_store *store, km_wrapped_import_visitor *visit, void *context);

typedef KM_RESULT km_audit_visitor(void *context, Pb__AuditRecord *record);
// Every namespace's records in order, as they are stored, whether or not the chain holds.
KM_RESULT km_store_each_audit_record(km_store *store, km_audit_visitor *visit, void *context);
KM_RESULT km_store_read_audit_head(km_store *store, km_arena *arena, uint64_t *sequence, ProtobufCBinaryData *mac);
// Seconds since the last audited success of that operation, or -1.
KM_RESULT km_store_seconds_since(km_store *store, const char *operation, int64_t *out);

// How the database is reached and run.
typedef struct {
    bool full_page_writes, superuser;
    bool plain_over_network; // Neither TLS, loopback nor a Unix socket.
} km_database_settings;

// Call it in a transaction, since it also looks at the connection.
KM_RESULT km_store_read_settings(km_store *store, km_database_settings *out);
