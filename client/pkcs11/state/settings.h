// The module's settings, from the environment and a file. They do not change once they have been read.
#pragma once

#include <stdatomic.h>

#include <keymill.h>

#include "common/base/arena.h"

enum { KM_CK_MAX_PATTERNS = 64, KM_CK_TOKEN_LABEL_BYTES = 32 };

typedef struct {
    const char *items[KM_CK_MAX_PATTERNS];
    size_t count; // At least 1.
} km_ck_patterns;

// A text that was not set is empty and never NULL, so that libkeymill does not look for it in a later environment.
typedef struct {
    atomic_uint references;
    km_arena arena;
    km_client_config client;
    bool has_credentials;
    bool ignores_short_pin;
    km_ck_patterns keys, types;
    const char *backend, *group, *token_label, *log_file;
    bool makes_iv;
} km_ck_settings;

// Settings with one reference and nothing in them, or NULL if memory has run out.
km_ck_settings *km_ck_settings_new(void);
// It may panic. After a failure log_file is still set, if that could be read.
KM_RESULT km_ck_settings_read(km_ck_settings *settings);
// The same for the text of a file, which has been through km_text_normalize.
KM_RESULT km_ck_settings_parse(km_ck_settings *settings, km_span file_text);
km_ck_settings *km_ck_settings_hold(km_ck_settings *settings);
void km_ck_settings_free(km_ck_settings **settings);

bool km_ck_patterns_match(const km_ck_patterns *patterns, const char *name);
