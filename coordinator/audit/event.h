// What the pipeline tells the audit of a call. Everything is borrowed.
#pragma once

#include "common/formats/protobuf.h"
#include "common/protocol/method.h"

typedef struct {
    const Pb__Token *token; // NULL if the caller is not known.
    km_span namespace;      // As the caller wrote it.
    const char *address;
    const km_method *method;
    km_span key;
    uint32_t key_version;
    km_code code;
} km_audit_event;
