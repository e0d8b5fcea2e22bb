#include "coordinator/fronts/kmip/exchange/protocol_versions.h"

const unsigned km_kmip_versions[] = {KM_KMIP_2_1, KM_KMIP_2_0, KM_KMIP_1_4, KM_KMIP_1_3,
                                     KM_KMIP_1_2, KM_KMIP_1_1, KM_KMIP_1_0, 0};

km_status km_kmip_version_read(const km_ttlv *field, unsigned *out) {
    const km_ttlv *major, *minor;
    KM_TRY(km_ttlv_check_type(field, KM_TTLV_STRUCTURE));
    KM_TRY(km_ttlv_required(field, KM_TAG_PROTOCOL_VERSION_MAJOR, KM_TTLV_INTEGER, &major));
    KM_TRY(km_ttlv_required(field, KM_TAG_PROTOCOL_VERSION_MINOR, KM_TTLV_INTEGER, &minor));

    for (const unsigned *version = km_kmip_versions; *version; version++) {
        *out = *version;
        int64_t newer_by =
            major->number == *version / 10 ? minor->number - *version % 10 : major->number - *version / 10;
        if (newer_by == 0)
            return KM_SUCCESS;
        if (newer_by > 0)
            break;
    }
    return km_fail(KM_UNSUPPORTED, "KMIP %d.%d is not supported; use 1.0 to 1.4, 2.0 or 2.1", (int)major->number,
                   (int)minor->number);
}

void km_kmip_version_add(km_arena *arena, km_ttlv *parent, unsigned version) {
    km_ttlv *field = km_ttlv_add_structure(arena, parent, KM_TAG_PROTOCOL_VERSION);
    km_ttlv_add_integer(arena, field, KM_TAG_PROTOCOL_VERSION_MAJOR, (int32_t)version / 10);
    km_ttlv_add_integer(arena, field, KM_TAG_PROTOCOL_VERSION_MINOR, (int32_t)version % 10);
}
