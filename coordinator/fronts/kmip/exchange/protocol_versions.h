// The versions of KMIP that the front serves.
#pragma once

#include "common/kmip/ttlv.h"

// Ten times the major number, plus the minor one.
enum { KM_KMIP_1_0 = 10, KM_KMIP_1_1, KM_KMIP_1_2, KM_KMIP_1_3, KM_KMIP_1_4, KM_KMIP_2_0 = 20, KM_KMIP_2_1 };

// Newest first. It ends with 0.
extern const unsigned km_kmip_versions[];

// Reads a ProtocolVersion. One that is not served gives KM_UNSUPPORTED, and sets *out to the nearest one that is.
KM_RESULT km_kmip_version_read(const km_ttlv *field, unsigned *out);
void km_kmip_version_add(km_arena *arena, km_ttlv *parent, unsigned version);
