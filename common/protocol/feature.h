// The features of jobs that some workers lack: those of release 1.0.0, those in FIPS mode, or those with an HSM.
//
// A job has one capability, and if it uses a feature, that takes the place of its operation. This loses nothing: a
// worker that announces "TYPE:FEATURE" serves every operation on that type to which the feature applies.
#pragma once

#include "common/formats/protobuf.h"
#include "common/protocol/data_message.h"

// Each is a bit in a row of a km_capability_set that no operation on data has.
typedef enum {
    KM_NO_FEATURE,
    KM_FEATURE_OAEP = 57,
    KM_FEATURE_CALLER_NONCE = 58,
    KM_FEATURE_OBJECT,
    KM_FEATURE_CONVERGENT,
    KM_FEATURE_PUBLIC_ONLY,
    KM_FEATURE_LONG_CONTEXT,
    KM_FEATURE_HASH_NONE,
    KM_FEATURE_LIMIT
} km_feature;
enum { KM_FIRST_FEATURE = KM_FEATURE_OAEP };

// The longest context that the HKDF of every OpenSSL 3 takes, and so the longest that release 1.0.0 does.
enum { KM_SHORT_CONTEXT_BYTES = 1024 };

typedef struct {
    const char *capability;  // The FEATURE of "TYPE:FEATURE".
    const char *description; // Completes "... does not support".
    unsigned key_use;        // The KM_USE_ bit that the key's type must have. 0 if any type will do.
    bool pairs_only;
    bool software_only;
    bool fips_approved;
} km_feature_row;

// NULL if the number is not that of a feature.
const km_feature_row *km_feature_by_id(uint32_t id);

static inline km_feature km_feature_of_version(const Pb__WrappedVersion *version) {
    if (version->is_object)
        return KM_FEATURE_OBJECT;
    if (version->convergent)
        return KM_FEATURE_CONVERGENT;
    return version->public_only ? KM_FEATURE_PUBLIC_ONLY : KM_NO_FEATURE;
}

static inline km_feature km_feature_of_request(const km_data_request *request) {
    if (request->context.len > KM_SHORT_CONTEXT_BYTES)
        return KM_FEATURE_LONG_CONTEXT;
    return request->hash == PB__HASH_ALGORITHM__HASH_ALGORITHM_NONE ? KM_FEATURE_HASH_NONE : KM_NO_FEATURE;
}

// Whether it is an Encrypt or a Decrypt with a mechanism. Such a job needs KM_FEATURE_OAEP, whatever its version's is.
static inline bool km_request_chooses_oaep(const km_operation *operation, const km_data_request *request) {
    return (operation->fields & KM_FIELD(MECHANISM)) && request->mechanism.len > 0 && !operation->on_objects;
}
