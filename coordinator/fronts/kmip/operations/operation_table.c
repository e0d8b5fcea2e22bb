#include "coordinator/fronts/kmip/operations/operation_table.h"

#include "coordinator/fronts/kmip/operations/operations.h"

// The operations on data come first, because the search is linear.
const km_kmip_operation km_kmip_operations[] = {
    {KM_KMIP_OPERATION_ENCRYPT, km_kmip_encrypt, .since = KM_KMIP_1_2},
    {KM_KMIP_OPERATION_DECRYPT, km_kmip_decrypt, .since = KM_KMIP_1_2},
    {KM_KMIP_OPERATION_SIGN, km_kmip_sign, .since = KM_KMIP_1_2},
    {KM_KMIP_OPERATION_SIGNATURE_VERIFY, km_kmip_signature_verify, .since = KM_KMIP_1_2},
    {KM_KMIP_OPERATION_MAC, km_kmip_mac, .since = KM_KMIP_1_2},
    {KM_KMIP_OPERATION_MAC_VERIFY, km_kmip_mac_verify, .since = KM_KMIP_1_2},
    {KM_KMIP_OPERATION_HASH, km_kmip_hash, .since = KM_KMIP_1_2},
    {KM_KMIP_OPERATION_RNG_RETRIEVE, km_kmip_rng_retrieve, .since = KM_KMIP_1_2},
    {KM_KMIP_OPERATION_CREATE, km_kmip_create, .since = KM_KMIP_1_0, .changes = true},
    {KM_KMIP_OPERATION_CREATE_KEY_PAIR, km_kmip_create_key_pair, .since = KM_KMIP_1_0, .changes = true},
    {KM_KMIP_OPERATION_REGISTER, km_kmip_register, .since = KM_KMIP_1_0, .changes = true},
    {KM_KMIP_OPERATION_RE_KEY, km_kmip_rekey, .since = KM_KMIP_1_0, .changes = true},
    {KM_KMIP_OPERATION_LOCATE, km_kmip_locate, .since = KM_KMIP_1_0},
    {KM_KMIP_OPERATION_CHECK, km_kmip_check, .since = KM_KMIP_1_0},
    {KM_KMIP_OPERATION_GET, km_kmip_get, .since = KM_KMIP_1_0},
    {KM_KMIP_OPERATION_GET_ATTRIBUTES, km_kmip_get_attributes, .since = KM_KMIP_1_0},
    {KM_KMIP_OPERATION_GET_ATTRIBUTE_LIST, km_kmip_get_attribute_list, .since = KM_KMIP_1_0},
    {KM_KMIP_OPERATION_ADD_ATTRIBUTE, km_kmip_add_attribute, .since = KM_KMIP_1_0, .changes = true},
    {KM_KMIP_OPERATION_MODIFY_ATTRIBUTE, km_kmip_modify_attribute, .since = KM_KMIP_1_0, .changes = true},
    {KM_KMIP_OPERATION_DELETE_ATTRIBUTE, km_kmip_delete_attribute, .since = KM_KMIP_1_0, .changes = true},
    {KM_KMIP_OPERATION_SET_ATTRIBUTE, km_kmip_set_attribute, .since = KM_KMIP_2_0, .changes = true},
    {KM_KMIP_OPERATION_ADJUST_ATTRIBUTE, km_kmip_adjust_attribute, .since = KM_KMIP_2_0, .changes = true},
    {KM_KMIP_OPERATION_ACTIVATE, km_kmip_activate, .since = KM_KMIP_1_0, .changes = true},
    {KM_KMIP_OPERATION_REVOKE, km_kmip_revoke, .since = KM_KMIP_1_0, .changes = true},
    {KM_KMIP_OPERATION_DESTROY, km_kmip_destroy, .since = KM_KMIP_1_0, .changes = true},
    {KM_KMIP_OPERATION_QUERY, km_kmip_query, .since = KM_KMIP_1_0},
    {KM_KMIP_OPERATION_DISCOVER_VERSIONS, km_kmip_discover_versions, .since = KM_KMIP_1_1},
    {0},
};

const km_kmip_operation *km_kmip_operation_find(uint32_t operation) {
    for (const km_kmip_operation *row = km_kmip_operations; row->start; row++)
        if (row->operation == operation)
            return row;
    return NULL;
}

bool km_kmip_operation_guards_placeholder(uint32_t operation) {
    switch (operation) {
    case KM_KMIP_OPERATION_CREATE:
    case KM_KMIP_OPERATION_CREATE_KEY_PAIR:
    case KM_KMIP_OPERATION_REGISTER:
    case KM_KMIP_OPERATION_RE_KEY:
    case KM_KMIP_OPERATION_LOCATE:
    case KM_KMIP_OPERATION_CHECK:
    // These are not served, but a client that sends one expects the next item to act on its result.
    case KM_KMIP_OPERATION_DERIVE_KEY:
    case KM_KMIP_OPERATION_RE_KEY_KEY_PAIR:
    case KM_KMIP_OPERATION_CERTIFY:
    case KM_KMIP_OPERATION_RE_CERTIFY:
    case KM_KMIP_OPERATION_RECOVER:
    case KM_KMIP_OPERATION_IMPORT:
    case KM_KMIP_OPERATION_EXPORT:
    case KM_KMIP_OPERATION_CREATE_SPLIT_KEY:
    case KM_KMIP_OPERATION_JOIN_SPLIT_KEY:
        return true;
    default:
        return false;
    }
}
