// Fills a cluster with keys named bulk-000000 and on, far faster than a call for each could. Every tenth is audited.
//
//     KEYMILL_DATABASE_URL=... programs_fill_keys ROOT_KEY COUNT
#include <stdio.h>
#include <stdlib.h>

#include "client/kmsctl/offline.h"
#include "common/encoding.h"
#include "common/process.h"
#include "store/keys.h"
#include "worker/material.h"

enum { KEYS_PER_CHANGE = 1000 };

static km_status add_key(km_offline *offline, const km_key_type *type, uint64_t number) {
    KM_AUTO(km_arena) arena = {0};
    uint8_t key_id[KM_ID_BYTES], version_id[KM_ID_BYTES];
    km_random(key_id, sizeof key_id);
    km_random(version_id, sizeof version_id);
    Pb__WrappedVersion wrapped = PB__WRAPPED_VERSION__INIT;
    wrapped.key_id = km_pb_bytes(KM_SPAN(key_id));
    wrapped.version_id = km_pb_bytes(KM_SPAN(version_id));
    wrapped.number = 1;
    wrapped.type = type->name;
    wrapped.backend = KM_SOFTWARE_BACKEND;
    KM_AUTO(km_material) material = {0};
    KM_AUTO(km_buffer) wrap = {0};
    KM_TRY(km_material_generate(type, 0, &material));
    KM_TRY(km_keyring_wrap(offline->keyring, &wrapped, &material, &wrap));
    wrapped.wrapped = km_pb_bytes(km_buffer_span(&wrap));

    Pb__KeyVersion version = PB__KEY_VERSION__INIT;
    Pb__Key key = PB__KEY__INIT;
    key.name = km_arena_printf(&arena, "bulk-%06llu", (unsigned long long)number);
    key.id = km_hex_text(KM_SPAN(key_id), &arena);
    key.type = type->name;
    key.backend = KM_SOFTWARE_BACKEND;
    key.state = PB__KEY_STATE__KEY_STATE_ENABLED;
    key.latest_version = key.primary_version = key.min_decryption_version = version.number = 1;
    key.create_time = version.create_time = km_store_open_change(offline->store)->now;
    km_stored_key stored = {.namespace = KM_DEFAULT_NAMESPACE, .key = &key, .version_count = 1, .next_version = 2};
    KM_TRY(km_store_put_key(offline->store, &stored));
    KM_TRY(km_store_put_version(offline->store, key.id, &version, &wrapped));
    return number % 10 == 0 ? km_offline_audit(offline, "key.create", key.name, "") : KM_SUCCESS;
}

static km_status fill(const char *root_key, uint64_t count) {
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open_roots(&offline, (const char *const[]){root_key, NULL}));
    KM_TRY(km_offline_connect(&offline, getenv("KEYMILL_DATABASE_URL")));
    km_cluster_record cluster;
    KM_TRY(km_store_load_cluster(offline.store, &offline.arena, &cluster));
    KM_TRY(km_offline_unlock(&offline, &cluster));
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of("aes256-gcm96"), &type));
    for (uint64_t first = 0; first < count; first += KEYS_PER_CHANGE) {
        KM_AUTO(km_transaction) change = {0};
        KM_TRY(km_transaction_begin(offline.store, KM_TRANSACTION_CHANGE, &change));
        for (uint64_t number = first; number < KM_MIN(count, first + KEYS_PER_CHANGE); number++)
            KM_TRY(add_key(&offline, type, number));
        KM_TRY(km_transaction_commit(&change));
    }
    return KM_SUCCESS;
}

int main(int argc, char **argv) {
    uint64_t count = 0;
    if (argc != 3 || !km_span_to_u64(km_span_of(argv[2]), &count)) {
        fprintf(stderr, "usage: %s ROOT_KEY COUNT\n", argv[0]);
        return 2;
    }
    km_status status = fill(argv[1], count);
    if (status.code != KM_OK)
        fprintf(stderr, "%s\n", status.message);
    return status.code != KM_OK;
}
