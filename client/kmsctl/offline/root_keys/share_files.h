// Writing a root key's shares, each to an owner-only file of its own.
#pragma once

#include "client/kmsctl/offline/root_keys/share.h"
#include "common/base/arena.h"
#include "worker/keyring/root_key.h"

typedef struct {
    unsigned threshold, count;
    const char *paths[KM_MAX_SHARES + 1]; // PREFIX.share-1 and so on, then NULL.
} km_share_files;

km_share_files km_share_files_plan(const char *prefix, unsigned threshold, unsigned count, km_arena *arena);
// Succeeds once the files have been read back and give the key. It replaces no file, and leaves none after a failure.
KM_RESULT km_share_files_write(const km_share_files *files, const km_root_key *root);
// Makes a new key, which reaches the disk only as these shares. If an earlier run has left all of them, it opens that
// key instead.
KM_RESULT km_share_files_open_or_create(const km_share_files *files, km_root_key **out);
