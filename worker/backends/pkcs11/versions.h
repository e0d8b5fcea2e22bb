// Key versions in a token. A version's reference is the id and label of its objects. A key that Keymill makes has the
// version's id as its id, and "keymill-" and the start of the cluster's id as its label. These run inside km_p11_run.
#pragma once

#include "worker/backends/backend.h"
#include "worker/drivers/pkcs11/objects.h"

// The label of the keys that Keymill makes for this cluster. The caller frees it.
km_buffer km_p11_cluster_label(km_span cluster_id);
// Generates the key, or adopts it. Run again for the same version, it finds the key that it made before.
KM_RESULT km_p11_version_create(km_p11_session *session, km_span cluster_id, const km_new_key *wanted,
                                km_material *out);
// The handle of the private or secret key, which it keeps in the key's backend_note.
KM_RESULT km_p11_version_find(km_p11_session *session, km_unwrapped_key *key, CK_OBJECT_HANDLE *out);
// An adopted key is left in the token: Keymill did not make it, and others may still use it. A key that is not
// found counts as destroyed only once a restart of the module has confirmed that.
KM_RESULT km_p11_version_destroy(km_p11_session *session, km_unwrapped_key *key);
// Appends an Inventory of the keys that Keymill made for this cluster.
KM_RESULT km_p11_inventory(km_p11_session *session, km_span cluster_id, km_buffer *out);
