// Has workers turn imported material into versions, which are not stored yet. Hold no transaction open meanwhile.
#pragma once

#include "coordinator/control/keys/key_version.h"

// The fields that ImportKey and ImportKeyVersion have in common.
typedef struct {
    Pb__ImportedVersion *const *versions;
    size_t count;
    ProtobufCBinaryData shared_wrapping_key; // May be empty.
    Pb__HashAlgorithm hash;
    const Pb__WrappedVersion *completes; // If set, the list is just the private key of this public_only version.
} km_import_list;

KM_RESULT km_import_list_check_sizes(const km_import_list *list);
// Gives each version its number, and checks them all before a worker is asked for any.
KM_RESULT km_import_list_numbers(const km_import_list *list, km_arena *arena, uint32_t **out);
// *out has one item for each version. The list must have passed km_import_bind.
KM_RESULT km_versions_import(km_handler_context *context, const Pb__Key *key, const km_import_list *list,
                             const uint32_t *numbers, km_new_version **out);
// Whether a version that was just imported has the HMAC key and the public key of the stored version of its number, and
// a private key if that one does.
KM_RESULT km_version_matches_stored(km_handler_context *context, const Pb__Key *key, const km_new_version *version,
                                    bool *out);
// One version of the key, as a list. KM_PRECONDITION if it has none of that number.
KM_RESULT km_version_read(km_handler_context *context, const Pb__Key *key, uint32_t number, km_version_list *out);
