#include "coordinator/control/keys/version_import.h"

#include <openssl/crypto.h>

#include "common/base/clock.h"
#include "common/base/name.h"
#include "common/crypto/import_wrap.h"
#include "common/crypto/public_pem.h"
#include "common/crypto/wrap.h"
#include "coordinator/control/context/worker_task.h"
#include "store/cluster.h"

enum { MAX_IMPORTED_NUMBER = 1 << 30, CLOCK_SKEW_SECONDS = 86400 };
// A task costs one RSA-4096 decryption however many versions it has. These bound the sizes of its request and reply.
enum { MAX_VERSIONS_PER_TASK = 256, MAX_TASK_BYTES = 128 << 10 };
// A history is split among workers in parts of at least this many versions.
enum { MIN_VERSIONS_PER_PART = 64 };

km_status km_import_list_check_sizes(const km_import_list *list) {
    if (list->count == 0 || list->count > KM_MAX_KEY_VERSIONS)
        return km_fail(KM_INVALID, "an import takes from 1 to %d versions", KM_MAX_KEY_VERSIONS);
    // With any other size, a worker would find another AES-KWP part than the one that km_import_bind has recorded.
    size_t shared_bytes = list->shared_wrapping_key.len;
    if (shared_bytes != 0 && shared_bytes != KM_IMPORT_OAEP_BYTES)
        return km_fail(KM_INVALID, "the shared wrapping key has %zu bytes, not the %d of one RSA-OAEP ciphertext",
                       shared_bytes, KM_IMPORT_OAEP_BYTES);
    return KM_SUCCESS;
}

km_status km_import_list_numbers(const km_import_list *list, km_arena *arena, uint32_t **out) {
    KM_TRY(km_import_list_check_sizes(list));

    uint32_t *numbers = KM_ARENA_NEW(arena, uint32_t, list->count);
    uint32_t last = 0;
    for (size_t i = 0; i < list->count; i++) {
        const Pb__ImportedVersion *version = list->versions[i];
        numbers[i] = version->number ? version->number : last + 1;
        if (numbers[i] <= last || numbers[i] > MAX_IMPORTED_NUMBER)
            return km_fail(KM_INVALID, "the versions' numbers must rise, and end at %d at most", MAX_IMPORTED_NUMBER);
        if (version->create_time < 0 || version->create_time > km_unix_us() / KM_US_PER_SECOND + CLOCK_SKEW_SECONDS)
            return km_fail(KM_INVALID, "the creation time of version %u is not Unix seconds in the past", numbers[i]);
        last = numbers[i];
    }
    *out = numbers;
    return KM_SUCCESS;
}

typedef struct {
    km_handler_context *context;
    const km_import_list *list;
    const Pb__WrappedVersion *import_key;
    Pb__FurtherImport **items; // One for each version.
    km_feature feature;        // Of any of them.
    km_new_version *made;
} importing;

// The versions of one part that are still to be imported, by their places in the list.
typedef struct {
    size_t next, end;
} part;

// How many versions can go in one task along with the next one. Only those under a shared wrapping key can, and that
// key travels in front of the first version's material.
static size_t count_further(const importing *run, part left) {
    const Pb__FurtherImport *first = run->items[left.next];
    if (run->list->shared_wrapping_key.len == 0 || first->wrapped_key.len + first->wrapped_hmac_key.len == 0)
        return 0;
    size_t count = 0, bytes = 0;
    for (size_t i = left.next + 1; i < left.end && count + 1 < MAX_VERSIONS_PER_TASK; i++, count++) {
        bytes += run->items[i]->wrapped_key.len + run->items[i]->wrapped_hmac_key.len + run->items[i]->public_key.len;
        if (bytes > MAX_TASK_BYTES)
            break;
    }
    return count;
}

static km_worker_task task_for(const importing *run, part left) {
    km_arena *arena = run->context->arena;
    const Pb__FurtherImport *first = run->items[left.next];
    Pb__ImportTask *request = km_pb_new(arena, &pb__import_task__descriptor);
    request->version = first->version;
    request->wrapped_key = km_import_join(run->list->shared_wrapping_key, first->wrapped_key, arena);
    request->wrapped_hmac_key = km_import_join(run->list->shared_wrapping_key, first->wrapped_hmac_key, arena);
    request->public_key = first->public_key;
    request->completes = (Pb__WrappedVersion *)run->list->completes;
    request->hash = run->list->hash;
    request->further = &run->items[left.next + 1];
    request->n_further = count_further(run, left);
    return (km_worker_task){.operation = PB__TASK__TASK_IMPORT,
                            .backend = first->version->backend,
                            .group = first->version->group,
                            .key_type = first->version->type,
                            .feature = run->feature,
                            .version = run->import_key,
                            .request = request,
                            .response_type = &pb__import_result__descriptor};
}

// A worker answers for the first version, and for as many of the further ones as it had time for.
static KM_RESULT take_result(const importing *run, const Pb__ImportResult *result, part *left) {
    if (result->n_further > count_further(run, *left))
        return km_fail(KM_INTERNAL, "a worker returned more key versions than it was asked for");
    Pb__NewVersion first = PB__NEW_VERSION__INIT;
    first.wrapped = result->wrapped;
    first.public_key = result->public_key;
    first.size_bytes = result->size_bytes;
    for (size_t i = 0; i <= result->n_further; i++, left->next++) {
        km_new_version *made = &run->made[left->next];
        KM_TRY(km_version_complete(run->items[left->next]->version, i == 0 ? &first : result->further[i - 1],
                                   run->context->arena, made));
        made->create_time = run->list->versions[left->next]->create_time;
    }
    return KM_SUCCESS;
}

// Each round gives every unfinished part one task.
static KM_RESULT import_parts(const importing *run) {
    size_t versions = run->list->count;
    size_t count = KM_MIN(KM_MAX(versions / MIN_VERSIONS_PER_PART, 1), KM_MAX_TASKS_AT_ONCE);
    part parts[KM_MAX_TASKS_AT_ONCE];
    for (size_t i = 0; i < count; i++)
        parts[i] = (part){.next = versions * i / count, .end = versions * (i + 1) / count};

    while (count > 0) {
        km_worker_task tasks[KM_MAX_TASKS_AT_ONCE];
        void *results[KM_MAX_TASKS_AT_ONCE];
        for (size_t i = 0; i < count; i++)
            tasks[i] = task_for(run, parts[i]);
        KM_TRY(km_worker_tasks_run(run->context, tasks, count, results));
        size_t unfinished = 0;
        for (size_t i = 0; i < count; i++) {
            KM_TRY(take_result(run, results[i], &parts[i]));
            if (parts[i].next < parts[i].end)
                parts[unfinished++] = parts[i];
        }
        count = unfinished;
    }
    return KM_SUCCESS;
}

static KM_RESULT prepare_item(const Pb__Key *key, const Pb__ImportedVersion *given, uint32_t number, km_arena *arena,
                              Pb__FurtherImport **out) {
    bool public_only = given->public_key_pem[0] != '\0';
    if (!public_only && given->wrapped_key.len == 0)
        return km_fail(KM_INVALID, "the wrapped key is missing");
    if (public_only && given->wrapped_key.len > 0)
        return km_fail(KM_INVALID, "give a version either a wrapped key or a public key, not both");

    Pb__FurtherImport *item = *out = km_pb_new(arena, &pb__further_import__descriptor);
    item->wrapped_key = given->wrapped_key;
    item->wrapped_hmac_key = given->wrapped_hmac_key;
    KM_TRY(km_version_describe(arena, key, number, &item->version));
    if (!public_only)
        return KM_SUCCESS;

    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(key->type), &type));
    KM_TRY(km_key_type_check_public_only(type, key->derived));
    km_span der = {0};
    KM_TRY(km_public_pem_read(km_span_of(given->public_key_pem), arena, &der));
    item->public_key = km_pb_bytes(der);
    item->version->public_only = true;
    return KM_SUCCESS;
}

// A worker of release 1.0.0 would overlook the fields for public keys, and so misread the task.
static KM_RESULT check_workers_take_public_keys(km_handler_context *context, const Pb__Key *key) {
    // Every worker that has a newer type takes its public keys too, and if there is none the pool says what is needed.
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find(km_span_of(key->type), &type));
    if (type->needs_upgrade)
        return KM_SUCCESS;

    const char *wanted =
        km_arena_printf(context->arena, "%s:%s", key->type, km_feature_by_id(KM_FEATURE_PUBLIC_ONLY)->capability);
    const Pb__GetClusterStatusResponse *view = km_context_local_view(context);
    bool has_software_worker = false;
    for (size_t i = 0; i < view->n_workers; i++) {
        const Pb__WorkerStatus *worker = view->workers[i];
        has_software_worker |= strcmp(worker->backend, KM_SOFTWARE_BACKEND) == 0;
        if (km_names_include(worker->capabilities, worker->n_capabilities, wanted))
            return KM_SUCCESS;
    }
    if (!has_software_worker) // The pool says why, or waits for one.
        return KM_SUCCESS;
    return km_fail(KM_PRECONDITION, "a worker of release 1.0.0 cannot take a public key; upgrade the workers first");
}

km_status km_versions_import(km_handler_context *context, const Pb__Key *key, const km_import_list *list,
                             const uint32_t *numbers, km_new_version **out) {
    Pb__FurtherImport **items = KM_ARENA_NEW(context->arena, Pb__FurtherImport *, list->count);
    km_feature feature = list->completes ? KM_FEATURE_PUBLIC_ONLY : KM_NO_FEATURE;
    for (size_t i = 0; i < list->count; i++) {
        KM_TRY(prepare_item(key, list->versions[i], numbers[i], context->arena, &items[i]));
        if (!feature)
            feature = km_feature_of_version(items[i]->version);
    }

    if (feature == KM_FEATURE_PUBLIC_ONLY)
        KM_TRY(check_workers_take_public_keys(context, key));

    Pb__WrappedVersion *import_key = NULL;
    const char *unused_pem = NULL;
    KM_TRY(km_store_find_cluster_key(context->store, KM_IMPORT_KEY, context->arena, &import_key, &unused_pem));

    importing run = {.context = context,
                     .list = list,
                     .import_key = import_key,
                     .items = items,
                     .feature = feature,
                     .made = KM_ARENA_NEW(context->arena, km_new_version, list->count)};
    KM_TRY(import_parts(&run));
    *out = run.made;
    return KM_SUCCESS;
}

static KM_RESULT compute_hmac(km_handler_context *context, const Pb__Key *key, const Pb__WrappedVersion *version,
                              km_span *out) {
    Pb__HmacRequest request = PB__HMAC_REQUEST__INIT;
    request.key = key->name;
    request.input = km_pb_bytes(km_span_of(key->id));
    km_worker_task task = {.operation = KM_METHOD_HMAC,
                           .backend = key->backend,
                           .group = key->group,
                           .key_type = key->type,
                           .version = version,
                           .request = &request,
                           .response_type = &pb__hmac_response__descriptor};
    Pb__HmacResponse *response = NULL;
    KM_TRY(km_worker_task_run(context, &task, &response));
    *out = km_pb_span(response->hmac);
    return KM_SUCCESS;
}

km_status km_version_read(km_handler_context *context, const Pb__Key *key, uint32_t number, km_version_list *out) {
    Pb__Key up_to_it = *key;
    up_to_it.latest_version = KM_MIN(number, key->latest_version);
    KM_TRY(km_store_read_versions(context->store, &up_to_it, number, context->arena, out));
    if (out->count == 0 && number == key->latest_version)
        return km_fail(KM_DATA_LOSS, "the key '%s' lacks its latest version; run 'kmsctl doctor'", key->name);
    return out->count > 0 ? KM_SUCCESS : km_fail(KM_PRECONDITION, "the key '%s' has no version %u", key->name, number);
}

km_status km_version_matches_stored(km_handler_context *context, const Pb__Key *key, const km_new_version *version,
                                    bool *out) {
    km_version_list stored;
    KM_TRY(km_version_read(context, key, version->wrapped->number, &stored));

    km_span ours, theirs;
    KM_TRY(compute_hmac(context, key, stored.wrapped[0], &ours));
    KM_TRY(compute_hmac(context, key, version->wrapped, &theirs));
    *out = ours.len > 0 && ours.len == theirs.len && CRYPTO_memcmp(ours.data, theirs.data, ours.len) == 0 &&
           strcmp(stored.versions[0]->public_key_pem, version->public_key_pem) == 0 &&
           (stored.wrapped[0]->public_only || !version->wrapped->public_only);
    return KM_SUCCESS;
}
