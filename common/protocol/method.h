// The table of keymill.v1's methods. Fronts, clients, policies and tests all read it.
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base/span.h"
#include "common/protocol/operation.h"

// A method's id is the number of its field in keymill.v1.Call.
typedef enum {
#define KM_OPERATION(constant, number, ...) constant = (number),
#include "common/protocol/operations.def"
#undef KM_OPERATION
    KM_METHOD_CREATE_KEY = 40,
    KM_METHOD_DESCRIBE_KEY = 41,
    KM_METHOD_LIST_KEYS = 42,
    KM_METHOD_ROTATE_KEY = 43,
    KM_METHOD_UPDATE_KEY = 44,
    KM_METHOD_TRIM_KEY = 45,
    KM_METHOD_DELETE_KEY = 46,
    KM_METHOD_UNDELETE_KEY = 47,
    KM_METHOD_GET_PUBLIC_KEY = 48,
    KM_METHOD_EXPORT_KEY = 49,
    KM_METHOD_GET_IMPORT_KEY = 50,
    KM_METHOD_IMPORT_KEY = 51,
    KM_METHOD_IMPORT_KEY_VERSION = 52,
    KM_METHOD_UNTRIM_KEY = 53,
    KM_METHOD_CREATE_CSR = 54,
    KM_METHOD_SET_CERTIFICATE_CHAIN = 55,
    KM_METHOD_GET_JWKS = 56,
    KM_METHOD_SEARCH_KEYS = 57,
    KM_METHOD_LIST_CARDS = 60,
    KM_METHOD_CREATE_OBJECT = 61,
    KM_METHOD_DESCRIBE_OBJECT = 62,
    KM_METHOD_UPDATE_OBJECT = 63,
    KM_METHOD_SET_OBJECT_STATE = 64,
    KM_METHOD_EXPORT_OBJECT = 65,
    KM_METHOD_DESTROY_OBJECT = 66,
    KM_METHOD_CREATE_NAMESPACE = 70,
    KM_METHOD_LIST_NAMESPACES = 71,
    KM_METHOD_DELETE_NAMESPACE = 72,
    KM_METHOD_PUT_POLICY = 73,
    KM_METHOD_GET_POLICY = 74,
    KM_METHOD_LIST_POLICIES = 75,
    KM_METHOD_DELETE_POLICY = 76,
    KM_METHOD_CREATE_TOKEN = 77,
    KM_METHOD_DESCRIBE_SELF = 78,
    KM_METHOD_RENEW_SELF = 79,
    KM_METHOD_REVOKE_SELF = 80,
    KM_METHOD_LIST_TOKENS = 81,
    KM_METHOD_REVOKE_TOKEN = 82,
    KM_METHOD_PUT_ROLE = 83,
    KM_METHOD_LIST_ROLES = 84,
    KM_METHOD_DELETE_ROLE = 85,
    KM_METHOD_LOGIN = 86,
    KM_METHOD_REVOKE_TOKENS = 87,
    KM_METHOD_PUT_ISSUER = 88,
    KM_METHOD_LIST_ISSUERS = 89,
    KM_METHOD_DELETE_ISSUER = 90,
    KM_METHOD_CREATE_ROLE_SECRET = 91,
    KM_METHOD_LIST_ROLE_SECRETS = 92,
    KM_METHOD_REVOKE_ROLE_SECRET = 93,
    KM_METHOD_DESCRIBE_LOGIN = 94,
    KM_METHOD_GET_AUTHORIZATION_URL = 95,
    KM_METHOD_LOGIN_WITH_CODE = 96,
    KM_METHOD_LIST_AUDIT = 100,
    KM_METHOD_VERIFY_AUDIT = 101,
    KM_METHOD_PRUNE_AUDIT = 102,
    KM_METHOD_CHECK_ACCESS = 103,
    KM_METHOD_LIST_OWN_GRANTS = 104,
    KM_METHOD_CHECK_POLICY = 105,
    KM_METHOD_LIST_KEY_RULES = 106,
    KM_METHOD_GET_CLUSTER_STATUS = 110,
    KM_METHOD_DRAIN = 111,
    KM_METHOD_REVOKE_CERTIFICATE = 112,
    KM_METHOD_LIST_REVOKED_CERTIFICATES = 113,
    KM_METHOD_ID_LIMIT = 128,
} km_method_id;

typedef enum {
    KM_KIND_DATA,   // Runs on a worker, and never touches the database.
    KM_KIND_READ,   // Reads the database.
    KM_KIND_CHANGE, // Changes the database, and takes an idempotency id.
} km_method_kind;

// What a caller needs.
typedef enum {
    KM_SCOPE_KEY,       // The grant, on the key that field 1 names.
    KM_SCOPE_SOME_KEYS, // The grant, on any key pattern.
    KM_SCOPE_NAMESPACE, // The grant.
    KM_SCOPE_CLUSTER,   // The grant, with a token of the default namespace.
    KM_SCOPE_SELF,      // Any valid token.
    KM_SCOPE_ANYONE,    // Nothing.
} km_method_scope;

typedef struct {
    km_method_id id;
    const char *name;  // "CreateKey"
    const char *grant; // "key.create": its name in policies and in the audit log.
    km_method_kind kind;
    km_method_scope scope;
    const ProtobufCMessageDescriptor *request, *response;
    km_operation operation; // Only for KM_KIND_DATA.
} km_method;

// Allows GenerateDataKey without the plaintext, which "datakey" allows too.
#define KM_GRANT_WRAPPED_DATA_KEY "datakey.wrapped"

// The grants on keys that are not a method's own. Where a grant is named by a method's id, these take the lowest ids,
// which no method has.
#define KM_WRAPPED_DATA_KEY ((km_method_id)0)
#define KM_AES_CBC ((km_method_id)1)   // CBC, on top of "encrypt" or "decrypt".
#define KM_AES_NONCE ((km_method_id)2) // A nonce or IV of the caller's, on top of "encrypt".
enum { KM_EXTRA_GRANT_COUNT = 3 };
extern const char *const km_extra_grants[KM_EXTRA_GRANT_COUNT];

// Indexed by id. A gap has no name.
extern const km_method km_methods[KM_METHOD_ID_LIMIT];

// These give NULL if there is none.
static inline const km_method *km_method_by_id(uint64_t id) {
    return id < KM_METHOD_ID_LIMIT && km_methods[id].name ? &km_methods[id] : NULL;
}
static inline const km_operation *km_operation_by_id(uint64_t id) {
    const km_method *method = km_method_by_id(id);
    return method && method->kind == KM_KIND_DATA ? &method->operation : NULL;
}
const km_method *km_method_by_name(km_span name);
// Whether a call of it may name the id that its key must have.
bool km_method_takes_key_id(const km_method *method);
