// Discover Versions and Query, which tell a client what the server can do.
#include "coordinator/fronts/kmip/operations/operation_table.h"
#include "coordinator/fronts/kmip/operations/operations.h"

#define PRODUCT "Keymill"

km_status km_kmip_discover_versions(km_kmip_exchange *exchange) {
    KM_TRY(km_ttlv_check_tags(exchange->payload, KM_TAGS(KM_TAG_PROTOCOL_VERSION)));
    bool offered[KM_KMIP_2_1 + 1] = {0};
    for (const km_ttlv *field = exchange->payload->first; field; field = field->next) {
        unsigned version = 0;
        km_status status = km_kmip_version_read(field, &version);
        if (status.code == KM_OK)
            offered[version] = true;
        else if (status.code != KM_UNSUPPORTED)
            return status;
    }

    for (const unsigned *version = km_kmip_versions; *version; version++)
        if (offered[*version] || !exchange->payload->first)
            km_kmip_version_add(exchange->arena, exchange->reply, *version);
    return km_kmip_succeed(exchange);
}

static void add_operations(km_kmip_exchange *exchange) {
    for (const km_kmip_operation *row = km_kmip_operations; row->start; row++)
        if (row->since <= exchange->version)
            km_ttlv_add_enumeration(exchange->arena, exchange->reply, KM_TAG_OPERATION, row->operation);
}

static void add_object_types(km_kmip_exchange *exchange) {
    static const uint32_t types[] = {KM_KMIP_OBJECT_TYPE_CERTIFICATE, KM_KMIP_OBJECT_TYPE_SYMMETRIC_KEY,
                                     KM_KMIP_OBJECT_TYPE_PUBLIC_KEY,  KM_KMIP_OBJECT_TYPE_PRIVATE_KEY,
                                     KM_KMIP_OBJECT_TYPE_SECRET_DATA, KM_KMIP_OBJECT_TYPE_OPAQUE_OBJECT};
    for (size_t i = 0; i < KM_COUNT(types); i++)
        km_ttlv_add_enumeration(exchange->arena, exchange->reply, KM_TAG_OBJECT_TYPE, types[i]);
}

// In 1.x the fields of ServerInformation are the vendor's own, and clients fail on those that they do not know.
static void add_server_information(km_kmip_exchange *exchange) {
    km_ttlv_add_text(exchange->arena, exchange->reply, KM_TAG_VENDOR_IDENTIFICATION, PRODUCT);
    km_ttlv *server = km_ttlv_add_structure(exchange->arena, exchange->reply, KM_TAG_SERVER_INFORMATION);
    if (exchange->version >= KM_KMIP_2_0) {
        km_ttlv_add_text(exchange->arena, server, KM_TAG_SERVER_VERSION, KM_VERSION);
        km_ttlv_add_text(exchange->arena, server, KM_TAG_PRODUCT_NAME, PRODUCT);
    }
}

static void add_capabilities(km_kmip_exchange *exchange) {
    static const struct {
        uint32_t tag;
        unsigned since;
        bool has;
    } capabilities[] = {
        {KM_TAG_STREAMING_CAPABILITY, KM_KMIP_1_3, false},     {KM_TAG_ASYNCHRONOUS_CAPABILITY, KM_KMIP_1_3, false},
        {KM_TAG_ATTESTATION_CAPABILITY, KM_KMIP_1_3, false},   {KM_TAG_BATCH_UNDO_CAPABILITY, KM_KMIP_1_4, false},
        {KM_TAG_BATCH_CONTINUE_CAPABILITY, KM_KMIP_1_4, true},
    };
    if (exchange->version < capabilities[0].since)
        return;
    km_ttlv *all = km_ttlv_add_structure(exchange->arena, exchange->reply, KM_TAG_CAPABILITY_INFORMATION);
    for (size_t i = 0; i < KM_COUNT(capabilities); i++)
        if (capabilities[i].since <= exchange->version)
            km_ttlv_add_number(exchange->arena, all, capabilities[i].tag, KM_TTLV_BOOLEAN, capabilities[i].has);
}

static bool asks_for(const km_kmip_exchange *exchange, uint32_t function) {
    for (const km_ttlv *field = exchange->payload->first; field; field = field->next)
        if (field->tag == KM_TAG_QUERY_FUNCTION && field->number == function)
            return true;
    return false;
}

// Any other function asks for a list that is empty here, such as that of extensions or of certified profiles.
km_status km_kmip_query(km_kmip_exchange *exchange) {
    KM_TRY(km_ttlv_check_tags(exchange->payload, KM_TAGS(KM_TAG_QUERY_FUNCTION, KM_TAG_OBJECT_GROUPS)));
    for (const km_ttlv *field = exchange->payload->first; field; field = field->next)
        if (field->tag == KM_TAG_QUERY_FUNCTION)
            KM_TRY(km_ttlv_check_type(field, KM_TTLV_ENUMERATION));

    if (asks_for(exchange, KM_KMIP_QUERY_FUNCTION_QUERY_OPERATIONS))
        add_operations(exchange);
    if (asks_for(exchange, KM_KMIP_QUERY_FUNCTION_QUERY_OBJECTS))
        add_object_types(exchange);
    if (asks_for(exchange, KM_KMIP_QUERY_FUNCTION_QUERY_SERVER_INFORMATION))
        add_server_information(exchange);
    if (asks_for(exchange, KM_KMIP_QUERY_FUNCTION_QUERY_CAPABILITIES))
        add_capabilities(exchange);
    return km_kmip_succeed(exchange);
}
