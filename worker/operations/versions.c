// The tasks that make a key version, give it out, or destroy it.
#include "common/import_wrap.h"
#include "common/key_der.h"
#include "worker/cluster_key.h"
#include "worker/material.h"
#include "worker/operations/operation.h"

// All that can be refused is refused first, so that a refusal leaves no key behind on a card.
static km_status check_new_version(const km_worker_job *job, const Pb__WrappedVersion *version,
                                   const km_key_type **type) {
    const km_engine *engine = job->runner->engine;
    if (!version || version->version_id.len != KM_ID_BYTES || version->key_id.len != KM_ID_BYTES ||
        version->number == 0)
        return km_fail(KM_INVALID, "a new version needs its id, its key's id and a number");
    KM_TRY(km_engine_check_version(engine, version));
    KM_TRY(km_key_type_find(km_span_of(version->type), type));
    KM_TRY(km_engine_check_operation(engine, *type, job->operation));
    if (version->exportable && engine->backend->is_card)
        return km_fail(KM_INVALID, "a key on a card cannot be exportable");
    return version->derived ? km_key_check_derivable(*type, engine->backend->is_card) : KM_SUCCESS;
}

static km_status put_new_version(km_worker_job *job, const Pb__WrappedVersion *version, const km_key_type *type,
                                 const km_material *material) {
    KM_AUTO(km_buffer) wrapped = {0};
    KM_TRY(km_keyring_wrap(job->runner->lane.keyring, version, material, &wrapped));
    Pb__NewVersion response = PB__NEW_VERSION__INIT;
    response.wrapped = km_pb_bytes(km_buffer_span(&wrapped));
    response.public_key = km_pb_bytes(km_buffer_span(&material->public_key));
    response.size_bytes = type->family == KM_FAMILY_HMAC ? (uint32_t)material->key.len : 0;
    km_pack(&response, job->out);
    return KM_SUCCESS;
}

km_status km_op_generate(km_worker_job *job) {
    KM_AUTO(km_arena) arena = {0};
    Pb__GenerateTask *task = NULL;
    KM_TRY(km_unpack(&pb__generate_task__descriptor, job->bytes, &arena, &task));
    km_new_key wanted = {.version = task->version, .size_bytes = task->size_bytes, .adopt_object = task->adopt_object};
    KM_TRY(check_new_version(job, task->version, &wanted.type));
    if (wanted.size_bytes != 0 && wanted.type->family != KM_FAMILY_HMAC)
        return km_fail(KM_INVALID, "only the type hmac takes a size; %s has its own", wanted.type->name);
    KM_AUTO(km_material) material = {0};
    KM_TRY(job->runner->engine->backend->generate(&job->runner->lane, &wanted, &material));
    if (job->runner->engine->backend->is_card && km_key_type_is_asymmetric(wanted.type)) {
        KM_OPENSSL(EVP_PKEY) public_key = NULL;
        KM_TRY(km_public_key_from_der(km_buffer_span(&material.public_key), &public_key));
        KM_TRY(km_key_type_check(public_key, wanted.type));
    }
    return put_new_version(job, task->version, wanted.type, &material);
}

// The import key is unwrapped for each import and never cached, so no other job can reach it.
static km_status open_import_key(km_worker_job *job, km_arena *arena, EVP_PKEY **out) {
    km_span record = {0};
    KM_TRY(km_runner_record(job->runner, job->version, &record));
    Pb__WrappedVersion *version = NULL;
    KM_TRY(km_unpack(&pb__wrapped_version__descriptor, record, arena, &version));
    KM_AUTO(km_secret) der = {0};
    KM_TRY(km_cluster_key_unwrap(job->runner->lane.keyring, KM_IMPORT_KEY, version, &der));
    return km_private_key_from_der(km_secret_span(&der), out);
}

km_status km_op_import(km_worker_job *job) {
    KM_AUTO(km_arena) arena = {0};
    Pb__ImportTask *task = NULL;
    KM_TRY(km_unpack(&pb__import_task__descriptor, job->bytes, &arena, &task));
    const km_key_type *type = NULL;
    KM_TRY(check_new_version(job, task->version, &type));
    const km_hash_type *hash = km_hash_type_by_id((uint32_t)task->hash);
    if (!hash)
        return km_fail(KM_INVALID, "the hash of the import's wrapping is not supported");
    KM_OPENSSL(EVP_PKEY) import_key = NULL;
    KM_TRY(open_import_key(job, &arena, &import_key));

    KM_AUTO(km_material) sent = {0};
    KM_TRY(km_import_unwrap(import_key, hash, km_pb_span(task->wrapped_key), &sent.key));
    if (task->wrapped_hmac_key.len > 0)
        KM_TRY(km_import_unwrap(import_key, hash, km_pb_span(task->wrapped_hmac_key), &sent.hmac_key));
    KM_AUTO(km_material) material = {0};
    KM_TRY(km_material_import(type, km_buffer_span(&sent.key), km_buffer_span(&sent.hmac_key), &material));
    return put_new_version(job, task->version, type, &material);
}

km_status km_op_export(km_worker_job *job) {
    // The wrap authenticates this flag, so neither a coordinator nor the database can turn it on.
    if (!job->key->exportable)
        return km_fail(KM_PRECONDITION, "the key was not made exportable, and that cannot be changed");
    KM_AUTO(km_arena) arena = {0};
    Pb__ExportKeyRequest *request = NULL;
    KM_TRY(km_unpack(&pb__export_key_request__descriptor, job->bytes, &arena, &request));
    Pb__ExportKeyResponse response = PB__EXPORT_KEY_RESPONSE__INIT;
    response.material =
        km_pb_bytes(request->hmac_key ? km_key_hmac_key(job->key) : km_buffer_span(&job->key->material.key));
    response.key_version = job->key->number;
    response.type = job->key->type->name;
    km_pack(&response, job->out);
    return KM_SUCCESS;
}

km_status km_op_destroy(km_worker_job *job) {
    km_runner *runner = job->runner;
    KM_TRY(km_runner_key(runner, job->version, &job->key));
    return runner->engine->backend->destroy ? runner->engine->backend->destroy(&runner->lane, job->key) : KM_SUCCESS;
}
