// The token that `kmsctl login` keeps for a person: an owner-only file for each cluster.
#pragma once

#include <keymill.h>

#include "common/base/arena.h"

typedef struct {
    const char *token; // NULL if there is no saved login.
    const char *role;
    int64_t expire_time; // As it was at the login. 0 is never.
} km_saved_login;

// The file for the cluster that a completed config leads to. KM_NOT_FOUND if there is no address, or no home folder.
KM_RESULT km_saved_login_path(const km_client_config *config, km_arena *arena, const char **out);
// A file that is not there gives a login without a token. The strings live in the arena.
KM_RESULT km_saved_login_read(const char *path, km_arena *arena, km_saved_login *out);
// Fails if others have access to the file. Its token may then only be revoked.
KM_RESULT km_saved_login_check_private(const char *path);
KM_RESULT km_saved_login_parse(km_span text, km_arena *arena, km_saved_login *out);
// Makes the file's folders, so that a login does not fail only after the person has done their part.
KM_RESULT km_saved_login_prepare(const char *path);
// The address is only a note for whoever looks at the file.
KM_RESULT km_saved_login_write(const char *path, const char *address, const km_saved_login *login);
