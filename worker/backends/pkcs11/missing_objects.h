// Whether an object that a search did not find is really absent. Some modules, such as nShield's and OpenSC, show only
// what the token held when they started, and what this process has made since. These run inside km_p11_run.
#pragma once

#include "common/base/span.h"
#include "worker/drivers/pkcs11/token.h"

// For a search that found nothing. True if the module has restarted since the object was first missed. Otherwise it
// asks km_p11_run for a restart, and the step should fail with KM_UNAVAILABLE. `name` is any bytes that name the
// object.
bool km_p11_confirm_absent(km_p11_session *session, km_span name);
// For an object that this process has destroyed, whose absence needs no restart to confirm it.
void km_p11_note_destroyed(const km_p11_session *session, km_span name);
