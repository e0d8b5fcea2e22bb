// Sets a database up as a new cluster, and makes admin tokens without one.
#pragma once

#include "client/kmsctl/offline/offline.h"

typedef struct {
    const char *database_url;
    const char *const *root_keys; // Locations, ending with NULL. For a new cluster, those that are missing are made.
    // Holds the first admin token: taken from there if the file exists, and otherwise written there before the cluster
    // is committed, so that no crash loses it. NULL leaves the token in the result alone.
    const char *token_file;
} km_init_config;

typedef struct {
    bool created;      // False if the cluster was there already; then only the schema may have changed.
    size_t made_roots; // How many root keys are new.
    char cluster_id[2 * KM_ID_BYTES + 1];
    const char *token; // In the arena. NULL unless created.
    km_status damage;  // A row of a wrapping key that was passed over.
} km_init_result;

// It may be run again, be killed, or run twice at once: the cluster is made whole, in one transaction, or not at all.
KM_RESULT km_init(const km_init_config *config, km_arena *arena, km_init_result *out);

// In the open change: stores and audits a token of the default namespace that holds "admin" and never expires.
KM_RESULT km_put_admin_token(km_offline *offline, const char *text, const Pb__Token **out);
