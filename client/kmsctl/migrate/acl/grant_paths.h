// For each of Keymill's grants, the requests to a Transit mount that do the same.
#pragma once

#include <stdbool.h>

typedef enum {
    KM_PATH_NEEDED = 1, // The grant is given only if Vault allows all of these.
    KM_PATH_INSTEAD,    // It does all that the grant's first path does, so it may stand for that.
    KM_PATH_OPTION,     // The needed paths can do the same, but a rule that singles it out for refusal is respected.
    KM_PATH_PART,       // It does only a part of what the grant does, so a rule for it alone is left out.
} km_path_use;

typedef struct {
    km_path_use use;
    unsigned capability;
    const char *path; // Under the mount, as km_acl_match takes it.
    // For a listing: newer versions of Vault prefer any pattern that covers the path without its final slash.
    bool prefers_no_slash;
} km_grant_path;

enum { KM_GRANT_COUNT = 22, KM_MAX_GRANT_PATHS = 8 };

typedef struct {
    const char *name;
    bool keyless;
    km_grant_path paths[KM_MAX_GRANT_PATHS + 1]; // Ends with {0}.
    const char *needs;                           // For the note on a rule that allows only some of the paths.
} km_grant;

extern const km_grant km_grants_of_transit[KM_GRANT_COUNT];
