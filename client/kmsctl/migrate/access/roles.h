// Brings the roles of Vault's auth mounts into the file. A role is narrowed or left out, and never widened.
#pragma once

#include "client/kmsctl/migrate/access/policies.h"

// Roles whose policies have nothing to do with the Transit mount are passed over without a note.
KM_RESULT km_roles_bring(km_access_source *source, const km_source_policies *policies);
