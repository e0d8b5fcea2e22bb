#include "worker/operations/workspace.h"

#include <openssl/rand.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/formats/encoding.h"
#include "common/protocol/link_frame.h"

enum { MAX_RECORD_BYTES = KM_MAX_WRAP_BYTES + 1024, KEPT_SCRATCH_BYTES = 64 << 10 };

void km_workspace_init(km_workspace *workspace, const km_backend_instance *instance, unsigned thread_index,
                       size_t cache_bytes) {
    workspace->instance = instance;
    workspace->thread =
        (km_backend_thread){.state = instance->state, .index = thread_index, .ciphers = &workspace->ciphers};
    workspace->keys.budget_bytes = cache_bytes;
}

void km_workspace_free(km_workspace *workspace) {
    km_key_cache_free(&workspace->keys);
    km_hashing_free(&workspace->hashing);
    km_ciphers_free(&workspace->ciphers);
    km_buffer_free(&workspace->scratch);
    km_buffer_free(&workspace->versions);
}

void km_workspace_begin_frame(km_workspace *workspace, km_keyring *keyring) {
    workspace->thread.keyring = keyring;
    workspace->now_us = km_now_us();
    workspace->last_key = NULL;
    workspace->nonces_left = 0;
}

void km_workspace_sweep(km_workspace *workspace, int64_t used_before_us) {
    km_key_cache_sweep(&workspace->keys, used_before_us);
    km_hashing_free(&workspace->hashing);
    km_ciphers_free(&workspace->ciphers);
    km_buffer_clear(&workspace->scratch, KEPT_SCRATCH_BYTES);
}

km_status km_workspace_record(const km_workspace *workspace, uint32_t index, km_span *out) {
    *out = km_work_version(&workspace->versions, index);
    if (out->len == 0)
        return km_fail(KM_INVALID, "the job names no key version of its frame");
    if (out->len > MAX_RECORD_BYTES)
        return km_fail(KM_INVALID, "a key version has at most %d bytes", MAX_RECORD_BYTES);
    return KM_SUCCESS;
}

static KM_RESULT load_key(km_workspace *workspace, km_span record, km_unwrapped_key **out) {
    KM_AUTO(km_arena) arena = {0};
    Pb__WrappedVersion *version = NULL;
    KM_TRY(km_unpack(&pb__wrapped_version__descriptor, record, &arena, &version));
    KM_TRY(km_backend_instance_check_version(workspace->instance, version));

    // The cluster's own keys have types that are not in this table, so no job that comes this way can use one.
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(version->type), &type));
    KM_TRY(km_backend_instance_check_type(workspace->instance, type));

    KM_AUTO(km_material) material = {0};
    KM_TRY(km_keyring_unwrap(workspace->thread.keyring, version, &material));
    KM_AUTO(km_unwrapped_key) key = {0};
    KM_TRY(km_unwrapped_key_prepare(version, &material, &key));
    km_log_debug("unwrapped a key version", "key_id", km_hex_text(km_pb_span(version->key_id), &arena), "version",
                 KM_LOG_NUMBER(version->number), "type", type->name);
    *out = km_key_cache_add(&workspace->keys, record, &key, workspace->now_us);
    return KM_SUCCESS;
}

km_status km_workspace_key(km_workspace *workspace, uint32_t index, km_unwrapped_key **out) {
    if (index != workspace->last_version || !workspace->last_key) {
        km_span record = {0};
        KM_TRY(km_workspace_record(workspace, index, &record));
        // Versions come in the order of their first use, so those after this one are needed next.
        km_key_cache_prefetch(&workspace->keys, km_work_version(&workspace->versions, (size_t)index + 2),
                              km_work_version(&workspace->versions, (size_t)index + 4));

        workspace->last_version = index;
        workspace->last_key = km_key_cache_find(&workspace->keys, record, workspace->now_us);
        if (!workspace->last_key)
            KM_TRY(load_key(workspace, record, &workspace->last_key));
    }
    *out = workspace->last_key;
    return KM_SUCCESS;
}

// One draw costs as much as three encryptions, whatever its size. Nonces never outlast their frame, so a copy of the
// process holds none to repeat.
km_status km_workspace_nonce(km_workspace *workspace, const uint8_t **out) {
    if (workspace->nonces_left == 0) {
        size_t count = KM_MIN(KM_MAX(workspace->jobs_left, 1), KM_NONCES_PER_DRAW);
        if (RAND_bytes(workspace->nonces[0], (int)(count * KM_AEAD_NONCE_BYTES)) <= 0)
            return km_fail_openssl("draw nonces");
        workspace->nonces_left = count;
    }
    workspace->nonces_left--;
    *out = workspace->nonces[workspace->nonces_left];
    return KM_SUCCESS;
}
