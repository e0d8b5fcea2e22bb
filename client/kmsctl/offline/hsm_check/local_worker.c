#include "client/kmsctl/offline/hsm_check/local_worker.h"

#include "common/protocol/frame.h"
#include "common/system/process.h"

#define GROUP "check"
#define KEY_CACHE_BYTES KM_MIB(1)

static KM_RESULT open_backend(const char *uri, km_local_worker *worker) {
    const km_backend *backend = &km_pkcs11_backend;
    KM_AUTO(km_arena) arena = {0};
    const km_command_line line = {.name = "kmsctl hsm check", .tables = (const km_option *[]){backend->options, NULL}};
    char *words[] = {"",
                     "--pkcs11-token",
                     (char *)uri,
                     "--pkcs11-sessions",
                     (char *)km_arena_printf(&arena, "%d", KM_LOCAL_WORKER_SESSIONS),
                     NULL};
    KM_TRY(km_options_parse(&line, (int)KM_COUNT(words) - 1, words, &worker->options));

    worker->instance = (km_backend_instance){.backend = backend, .group = GROUP};
    const km_backend_config config = {.options = worker->options, .group = GROUP, .root_keys = (km_root_key *[]){NULL}};
    KM_TRY(backend->open(&config, &worker->instance.info, &worker->instance.state));
    worker->is_open = true;
    return KM_SUCCESS;
}

km_status km_local_worker_open(const char *uri, km_local_worker *out) {
    uint8_t cluster_id[KM_ID_BYTES], wrapping_key_id[KM_ID_BYTES];
    km_random(cluster_id, sizeof cluster_id);
    KM_TRY(km_keyring_new(KM_SPAN(cluster_id), &out->keyring));
    KM_TRY(km_keyring_add_new(out->keyring, wrapping_key_id));
    KM_TRY(open_backend(uri, out));
    for (unsigned i = 0; i < KM_COUNT(out->runners); i++)
        out->runners[i] = km_frame_runner_new(&out->instance, i, KEY_CACHE_BYTES);
    return KM_SUCCESS;
}

void km_local_worker_free(km_local_worker *worker) {
    for (size_t i = 0; i < KM_COUNT(worker->runners); i++)
        km_frame_runner_free(&worker->runners[i]);
    if (worker->is_open)
        worker->instance.backend->close(worker->instance.state);
    km_keyring_free(&worker->keyring);
    km_options_free(&worker->options);
    *worker = (km_local_worker){0};
}

static KM_RESULT read_outcome(km_span reply, km_buffer *response) {
    km_span done = {0};
    uint64_t frame_id = 0;
    size_t count = 0;
    if (!km_done_of_message(reply, &done))
        return km_fail(KM_INTERNAL, "the worker's reply is no Done frame");
    KM_TRY(km_done_check(done, &frame_id, &count));
    km_outcome outcome = km_done_next(&done);
    if (outcome.code != KM_OK)
        return km_status_from_wire(outcome.code, outcome.message);
    km_buffer_append(response, outcome.response);
    return KM_SUCCESS;
}

// A frame of one job. `key` is empty for a job that has none.
static KM_RESULT run_job(km_local_worker *worker, unsigned thread, uint32_t operation, km_span key, km_span request,
                         km_buffer *response) {
    KM_AUTO(km_buffer) message = {0};
    size_t opened = km_work_open(&message, 1, false);
    if (key.len > 0)
        km_work_put_version(&message, key);
    km_work_put_job(&message, &(km_frame_job){.operation = operation, .version = key.len > 0, .request = request});
    km_work_close(&message, opened, 0);

    km_span work = {0}, reply = {0};
    if (!km_work_of_message(km_buffer_span(&message), &work))
        return km_fail(KM_INTERNAL, "the job makes no Work frame");
    KM_TRY(km_frame_runner_run(worker->runners[thread], worker->keyring, work, &reply));
    km_status status = read_outcome(reply, response);
    km_frame_runner_finish(worker->runners[thread]);
    return status;
}

km_status km_local_worker_generate(km_local_worker *worker, const km_key_type *type, km_buffer *key) {
    uint8_t id[KM_ID_BYTES];
    km_random(id, sizeof id);
    Pb__WrappedVersion version = PB__WRAPPED_VERSION__INIT;
    version.version_id = version.key_id = km_pb_bytes(KM_SPAN(id));
    version.number = 1;
    version.type = type->name;
    version.backend = worker->instance.backend->name;
    version.group = GROUP;
    Pb__GenerateTask task = PB__GENERATE_TASK__INIT;
    task.version = &version;

    KM_AUTO(km_buffer) request = {0};
    KM_AUTO(km_buffer) response = {0};
    km_pack(&task, &request);
    KM_TRY(run_job(worker, KM_LOCAL_WORKER_SESSIONS, PB__TASK__TASK_GENERATE, (km_span){0}, km_buffer_span(&request),
                   &response));

    KM_AUTO(km_arena) arena = {0};
    Pb__NewVersion *made = NULL;
    KM_TRY(km_unpack(&pb__new_version__descriptor, km_buffer_span(&response), &arena, &made));
    version.wrapped = made->wrapped;
    km_pack(&version, key);
    return KM_SUCCESS;
}

km_status km_local_worker_destroy(km_local_worker *worker, km_span key) {
    KM_AUTO(km_buffer) response = {0};
    return run_job(worker, KM_LOCAL_WORKER_SESSIONS, PB__TASK__TASK_DESTROY, key, (km_span){0}, &response);
}

km_status km_local_worker_call(km_local_worker *worker, unsigned session, km_method_id method, km_span key,
                               const km_data_request *request, km_buffer *output) {
    KM_AUTO(km_buffer) encoded = {0};
    KM_AUTO(km_buffer) reply = {0};
    km_data_request_encode(request, &encoded);
    KM_TRY(run_job(worker, session, method, key, km_buffer_span(&encoded), &reply));
    km_data_response response;
    KM_TRY(km_data_response_decode(km_buffer_span(&reply), &response));
    km_buffer_append(output, response.output);
    return KM_SUCCESS;
}
