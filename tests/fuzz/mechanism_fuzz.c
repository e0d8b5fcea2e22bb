// A mechanism in both of its forms: KMIP's Cryptographic Parameters, and the field of a request on an object. What is
// resolved must keep to the sizes on which the worker's buffers rely.
#include <stdlib.h>

#include "common/crypto/aead.h"
#include "common/kmip/ttlv_binary.h"
#include "common/objects/cryptographic_parameters.h"

static void check_sizes(const km_data_request *request, const km_resolved_mechanism *mechanism) {
    bool has_nonce = mechanism->nonce_bytes > 0 && !mechanism->draws_nonce;
    if (mechanism->nonce_bytes > KM_MAX_GCM_NONCE_BYTES || mechanism->tag_bytes > KM_AEAD_TAG_BYTES ||
        (has_nonce && request->nonce.len != mechanism->nonce_bytes) ||
        (mechanism->cbc && mechanism->nonce_bytes != KM_AES_BLOCK_BYTES) ||
        (mechanism->nonce_bytes == 0 && request->nonce.len > 0))
        abort();
}

static void resolve_for_every_type(const km_operation *operation, const km_data_request *request) {
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++) {
        km_resolved_mechanism mechanism;
        km_object_fault fault = KM_OBJECT_FAULT_NONE;
        if (!(type->uses & operation->key_use))
            continue;
        if (km_mechanism_resolve(type, operation, request, &mechanism, &fault).code == KM_OK)
            check_sizes(request, &mechanism);
        else if (fault == KM_OBJECT_FAULT_NONE)
            abort();
    }
}

static km_span translate(km_span bytes, km_arena *arena) {
    km_ttlv *parameters = NULL;
    km_mechanism mechanism;
    if (km_ttlv_decode(bytes, arena, &parameters).code != KM_OK || parameters->type != KM_TTLV_STRUCTURE ||
        km_cryptographic_parameters_read(parameters, &mechanism).code != KM_OK)
        return (km_span){0};
    return km_mechanism_encode_in(&mechanism, arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    const km_data_request translated = {.mechanism = translate((km_span){data, size}, &arena)};
    for (uint32_t id = 0; id < KM_METHOD_ID_LIMIT; id++) {
        const km_operation *operation = km_operation_by_id(id);
        if (!operation || !km_operation_is_on_objects(operation))
            continue;
        if (translated.mechanism.len > 0)
            resolve_for_every_type(operation, &translated);
        km_data_request request;
        if (km_data_request_decode(id, (km_span){data, size}, &request).code == KM_OK)
            resolve_for_every_type(operation, &request);
    }
    return 0;
}
