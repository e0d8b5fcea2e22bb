// Asks the cluster for keys, and puts their objects into the table.
#pragma once

#include "client/pkcs11/objects/object.h"
#include "client/pkcs11/state/cluster.h"

enum { KM_CK_MAX_KEYS_PER_LOOKUP = 1000 };

// The keys that a look-up has found so far. They lie in the call's arena. Start with km_ck_lookup_begin.
typedef struct {
    km_ck_call *call;
    int64_t asked_us;
    const Pb__Key **keys;
    size_t count, capacity;
    bool has_all_certificates;
} km_ck_lookup;

km_ck_lookup km_ck_lookup_begin(km_ck_call *call);

// Each adds keys, and may add more than were asked for. To them, what the policy denies does not exist.
KM_RESULT km_ck_lookup_name(km_ck_lookup *lookup, km_span name);
// `object_class` may be CK_UNAVAILABLE_INFORMATION.
KM_RESULT km_ck_lookup_label(km_ck_lookup *lookup, km_span label, CK_OBJECT_CLASS object_class);
KM_RESULT km_ck_lookup_id(km_ck_lookup *lookup, km_span id);
KM_RESULT km_ck_lookup_all(km_ck_lookup *lookup);

// Puts the objects of those that the settings allow into the table.
KM_CK_RESULT km_ck_lookup_finish(km_ck_lookup *lookup);

// The object's key as it is now. It fails if another key has taken the name.
KM_CK_RESULT km_ck_lookup_key_of(km_ck_call *call, const km_ck_object *object, const Pb__Key **out);
