// Prints a psql script that adds keys named bulk-000000 and on, far faster than a call for each could. The rows are
// laid out as docs/formats/database.md says. It also adds a long run of audit records itself.
//
//     KEYMILL_DATABASE_URL=... programs_fill_keys ROOT_KEY COUNT | psql ...
#include <stdio.h>
#include <stdlib.h>

#include "client/kmsctl/offline/offline.h"
#include "common/formats/encoding.h"
#include "common/system/process.h"
#include "store/audit.h"
#include "store/row_mac.h"
#include "worker/keys/material.h"

enum { AUDIT_BATCHES = 26, AUDIT_BATCH = 200 };

// Appends a line for COPY: the values, then their MAC.
static KM_RESULT put_row(const km_offline *offline, const char *purpose, const km_value *values, km_buffer *out) {
    uint8_t mac[KM_MAC_BYTES];
    KM_TRY(km_mac_values(offline->keys.row_mac, purpose, values, mac));
    for (; values->type != KM_SQL_END; values++) {
        if (values->type == KM_SQL_BIGINT) {
            km_decimal_encode(values->number[7], out); // They are all small.
        } else if (values->type == KM_SQL_TEXT) {
            km_buffer_append(out, values->bytes);
        } else {
            km_buffer_append_text(out, "\\\\x");
            km_hex_encode(values->bytes, out);
        }
        km_buffer_append_byte(out, '\t');
    }
    km_buffer_append_text(out, "\\\\x");
    km_hex_encode(KM_SPAN(mac), out);
    km_buffer_append_text(out, "\t0\n");
    return KM_SUCCESS;
}

static KM_RESULT add_key(km_offline *offline, const km_key_type *type, uint64_t number, km_buffer *keys,
                         km_buffer *versions) {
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

    Pb__Key key = PB__KEY__INIT;
    key.name = km_arena_printf(&arena, "bulk-%06llu", (unsigned long long)number);
    key.id = km_hex_text(KM_SPAN(key_id), &arena);
    key.type = type->name;
    key.backend = KM_SOFTWARE_BACKEND;
    key.state = PB__KEY_STATE__KEY_STATE_ENABLED;
    key.latest_version = key.primary_version = key.min_decryption_version = 1;
    KM_AUTO(km_buffer) key_record = {0};
    KM_AUTO(km_buffer) version_record = {0};
    km_pack(&key, &key_record);
    km_pack(&wrapped, &version_record);
    km_value zero = km_number_value(0), one = km_number_value(1);
    KM_TRY(put_row(offline, "keymill row v1 keys",
                   KM_VALUES(km_text_value(KM_DEFAULT_NAMESPACE), km_text_value(key.name), km_text_value(key.id),
                             km_text_value("enabled"), one, one, km_number_value(2), zero, zero, zero, zero, zero,
                             km_bytes_value(km_buffer_span(&key_record))),
                   keys));
    return put_row(offline, "keymill row v1 key_versions",
                   KM_VALUES(km_text_value(key.id), one, km_bytes_value(KM_SPAN(version_id)), zero, km_text_value(""),
                             km_bytes_value(km_buffer_span(&version_record))),
                   versions);
}

static KM_RESULT add_audit_records(km_store *store) {
    Pb__AuditRecord record = PB__AUDIT_RECORD__INIT, *records[AUDIT_BATCH];
    record.namespace_ = KM_DEFAULT_NAMESPACE;
    record.outcome = "denied";
    for (size_t i = 0; i < AUDIT_BATCH; i++)
        records[i] = &record;
    for (size_t i = 0; i < AUDIT_BATCHES; i++)
        KM_TRY(km_store_audit_denials(store, records, AUDIT_BATCH));
    return KM_SUCCESS;
}

static KM_RESULT fill(const char *root_key, uint64_t count) {
    KM_AUTO(km_offline) offline = {0};
    KM_TRY(km_offline_open_roots(&offline, (const char *const[]){root_key, NULL}));
    KM_TRY(km_offline_connect(&offline, getenv("KEYMILL_DATABASE_URL")));
    km_cluster_record cluster;
    KM_TRY(km_store_load_cluster(offline.store, &offline.arena, &cluster));
    KM_TRY(km_offline_unlock(&offline, &cluster));
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of("aes256-gcm96"), &type));
    KM_AUTO(km_buffer) keys = {0};
    KM_AUTO(km_buffer) versions = {0};
    for (uint64_t number = 0; number < count; number++)
        KM_TRY(add_key(&offline, type, number, &keys, &versions));
    printf("COPY keys FROM STDIN;\n%s\\.\nCOPY key_versions FROM STDIN;\n%s\\.\n", km_buffer_text(&keys),
           km_buffer_text(&versions));
    return add_audit_records(offline.store);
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
