// Attributes and their edits. The input is a CreateObjectRequest: its attributes start an object, the edits of
// `replaced` are made one a second, and the attributes of `public_object` go with a revocation.
#include "tests/support/object_invariants.h"

enum { MAX_STEPS = 32 };

static void check(const char *broken) {
    if (broken)
        km_panic(broken);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    Pb__CreateObjectRequest *request = NULL;
    if (km_unpack_strict(&pb__create_object_request__descriptor, (km_span){data, size}, &arena, &request).code != KM_OK)
        return 0;

    Pb__Key key = PB__KEY__INIT;
    key.name = request->key;
    int64_t now = 1;
    km_object_fault fault = KM_OBJECT_FAULT_NONE;
    if (km_object_start(&key, KM_ATTRIBUTES_OF(request), request->material.len == 0, now, &arena, &fault).code != KM_OK)
        return 0;
    check(broken_list_invariant(KM_ATTRIBUTES_OF(&key), &arena));

    for (size_t i = 0; request->replaced && i < KM_MIN(request->replaced->n_edits, MAX_STEPS); i++) {
        const Pb__Key *before = object_snapshot(&key, &arena);
        Pb__Attribute **instances = NULL;
        km_status status = km_attributes_edit(&key, &request->replaced->edits[i], 1, ++now, &arena, &instances, &fault);
        check(broken_object_invariant(before, &key, status, now, &arena));
    }
    for (Pb__ObjectState state = 0; request->public_object && state <= PB__OBJECT_STATE__OBJECT_STATE_DESTROYED;
         state++) {
        const Pb__Key *before = object_snapshot(&key, &arena);
        km_status status =
            km_object_set_state(&key, state, KM_ATTRIBUTES_OF(request->public_object), now, &arena, &fault);
        check(broken_object_invariant(before, &key, status, now, &arena));
    }
    return 0;
}
