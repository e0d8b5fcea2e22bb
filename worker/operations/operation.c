#include "worker/operations/operation.h"

enum {
    TAKES_KEY = 1,     // The job's version is a user's key.
    DERIVES = 2,       // It uses the working key of the request's context.
    SOFTWARE_ONLY = 4, // It needs key bytes that a card does not give.
};

typedef struct {
    const char *name; // In capabilities; NULL if it needs none.
    KM_RESULT (*run)(km_worker_job *job);
    unsigned traits;
    unsigned use;     // The KM_USE_ bit that the key's type needs.
    unsigned ability; // The KM_CAN_ bit that the engine needs.
} operation;

static const operation operations[] = {
    [PB__TASK__TASK_GENERATE] = {"generate", km_op_generate, 0, 0, 0},
    [PB__TASK__TASK_IMPORT] = {"import", km_op_import, SOFTWARE_ONLY, 0, 0},
    [PB__TASK__TASK_EXPORT] = {"export", km_op_export, TAKES_KEY | SOFTWARE_ONLY, 0, 0},
    [PB__TASK__TASK_DESTROY] = {NULL, km_op_destroy, 0, 0, 0},
    [KM_METHOD_ENCRYPT] = {"encrypt", km_op_encrypt, TAKES_KEY | DERIVES, KM_USE_ENCRYPT, KM_CAN_DECRYPT},
    [KM_METHOD_DECRYPT] = {"decrypt", km_op_decrypt, TAKES_KEY | DERIVES, KM_USE_ENCRYPT, KM_CAN_DECRYPT},
    [KM_METHOD_REWRAP] = {"rewrap", km_op_rewrap, TAKES_KEY | DERIVES, KM_USE_ENCRYPT, KM_CAN_DECRYPT},
    [KM_METHOD_GENERATE_DATA_KEY] = {"datakey", km_op_data_key, TAKES_KEY | DERIVES, KM_USE_ENCRYPT, KM_CAN_DECRYPT},
    [KM_METHOD_SIGN] = {"sign", km_op_sign, TAKES_KEY | DERIVES, KM_USE_SIGN, KM_CAN_SIGN},
    [KM_METHOD_VERIFY] = {"verify", km_op_verify, TAKES_KEY | DERIVES, KM_USE_SIGN, KM_CAN_SIGN},
    [KM_METHOD_HMAC] = {"hmac", km_op_hmac, TAKES_KEY | SOFTWARE_ONLY, KM_USE_HMAC, KM_CAN_HMAC},
    [KM_METHOD_VERIFY_HMAC] = {"hmac.verify", km_op_verify_hmac, TAKES_KEY | SOFTWARE_ONLY, KM_USE_HMAC, KM_CAN_HMAC},
    [KM_METHOD_GENERATE_RANDOM] = {NULL, km_op_random, 0, 0, 0},
    [KM_METHOD_HASH] = {NULL, km_op_hash, 0, 0, 0},
};

static inline bool can_do(const km_engine *engine, const km_key_type *type, const operation *row) {
    unsigned abilities = engine->backend->abilities(engine->state, type);
    return abilities != 0 && !(row->ability & ~abilities) && !(row->use & ~type->uses) &&
           !(row->traits & SOFTWARE_ONLY && engine->backend->is_card) && (type->fips_approved || !engine->fips);
}

km_status km_engine_check_approved(const km_engine *engine, const km_key_type *type) {
    if (engine->fips && !type->fips_approved)
        return km_fail(KM_PRECONDITION, "%s is not approved in FIPS mode", type->name);
    return KM_SUCCESS;
}

km_status km_engine_check_operation(const km_engine *engine, const km_key_type *type, uint32_t id) {
    const operation *row = &operations[id];
    if (can_do(engine, type, row))
        return KM_SUCCESS;
    KM_TRY(km_engine_check_approved(engine, type));
    if (row->use & ~type->uses)
        return km_fail(KM_INVALID, "a key of type %s cannot %s", type->name, row->name);
    return km_fail(KM_UNSUPPORTED, "the %s backend does not support '%s' for keys of type %s", engine->backend->name,
                   row->name, type->name);
}

void km_engine_list_capabilities(const km_engine *engine, km_arena *arena, Pb__Hello *hello) {
    hello->capabilities = KM_ARENA_NEW(arena, const char *, KM_COUNT(operations) * km_key_type_count);
    for (const km_key_type *type = km_key_types; type < km_key_types + km_key_type_count; type++)
        for (const operation *row = operations; row < operations + KM_COUNT(operations); row++)
            if (row->name && can_do(engine, type, row))
                hello->capabilities[hello->n_capabilities++] = km_arena_printf(arena, "%s:%s", type->name, row->name);
}

km_status km_operation_take_key(km_worker_job *job, uint32_t index) {
    KM_TRY(km_frame_runner_key(job->runner, index, &job->key));
    KM_TRY(km_engine_check_operation(job->runner->engine, job->key->type, job->operation));
    if (operations[job->operation].traits & DERIVES && (job->key->derived || job->request.context.len > 0))
        return km_unwrapped_key_derive(job->key, job->request.context);
    return KM_SUCCESS;
}

static KM_RESULT run_backend_task(km_worker_job *job) {
    const km_backend *backend = job->runner->engine->backend;
    if (job->operation == 0 || job->operation >= KM_METHOD_ENCRYPT || !backend->task)
        return km_fail(KM_UNSUPPORTED, "a %s worker of this version has no operation %u", backend->name,
                       job->operation);
    job->key = NULL;
    if (job->version)
        KM_TRY(km_frame_runner_key(job->runner, job->version, &job->key));
    return backend->task(&job->runner->thread, job->operation, job->key, job->bytes, job->out);
}

km_status km_operation_run(km_worker_job *job) {
    if (job->operation >= KM_COUNT(operations) || !operations[job->operation].run)
        return run_backend_task(job);
    const operation *row = &operations[job->operation];
    if (job->operation >= KM_METHOD_ENCRYPT)
        KM_TRY(km_data_request_decode(job->operation, job->bytes, &job->request));
    if (row->traits & TAKES_KEY)
        KM_TRY(km_operation_take_key(job, job->version));
    return row->run(job);
}

km_status km_operation_open_envelope(const km_worker_job *job, km_span envelope, const char *what, km_span *body) {
    uint32_t version = 0;
    KM_TRY(km_envelope_open(envelope, what, &version, body));
    if (version != job->key->number)
        return km_fail(KM_INVALID, "the %s is of key version %u, not %u", what, version, job->key->number);
    return KM_SUCCESS;
}
