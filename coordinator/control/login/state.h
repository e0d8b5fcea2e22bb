// What logins remember between calls: the keys of --jwt-keys, and how often each principal has logged in.
#pragma once

#include "common/crypto/issuer_keys.h"

// It has its own locks, so any thread may use it.
typedef struct km_login_state km_login_state;

// It is never freed, since database threads run until the process ends.
km_login_state *km_login_state_new(void);
// The keys that the file holds at present. It is parsed again only when it changes. The caller gets references of its
// own, so another login may replace the cached keys while it verifies.
KM_RESULT km_login_state_file_keys(km_login_state *state, const char *path, km_issuer_keys *out);
// Counts a login, or gives KM_BUSY. Each stores a token, so a service that logs in without end would fill the database.
KM_RESULT km_login_state_limit_rate(km_login_state *state, const char *namespace, const char *principal);
