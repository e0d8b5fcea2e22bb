// read_entry, with what it calls, runs on a database thread. All else runs on the loop's thread.
#include "coordinator/pipeline/jwks_path.h"

#include <stdlib.h>

#include "common/base/log.h"
#include "common/base/name.h"
#include "common/objects/object_use.h"
#include "coordinator/control/keys/jwk.h"
#include "coordinator/pipeline/authorize.h"
#include "coordinator/pipeline/finish.h"
#include "coordinator/pipeline/state.h"
#include "store/keys.h"
#include "store/published_keys.h"

enum { MAX_VERSIONS = 100, MAX_LOOKUPS = 1024, MAX_REQUEST_BYTES = 1024 };
// A request of a few bytes can ask for 75 kB, so it is the bytes of responses that are limited. Hosts share the limits
// of a fixed number of slots, which keeps memory bounded however many there are.
enum { BYTES_PER_SECOND = 64 << 20, HOST_BYTES_PER_SECOND = 8 << 20, MIN_CHARGED_BYTES = 2 << 10, HOST_SLOTS = 1024 };

// The list's id in the cache. A key's id is "NAMESPACE/NAME".
#define LIST_ID km_span_of("list")

struct km_jwks_path {
    km_cache *cache;
    uint32_t max_age_seconds;
    km_rate rate, host_rates[HOST_SLOTS];
};

// What was read for one id.
typedef struct {
    const char **names; // Only the list has these.
    size_t name_count;
    const char *jwks; // NULL if the key is not served.
    bool damaged;
} stored_entry;

// The names or the response follow it in the same allocation.
typedef struct {
    km_cached cached;
    bool is_list, damaged;
    km_span response; // Empty if the key is not served.
    size_t name_count;
    km_span names[];
} cached_entry;

// ---- Filling the cache

static KM_RESULT read_jwks(km_store *store, km_span id, km_arena *arena, const char **out) {
    const char *namespace = km_arena_text(arena, km_span_split(&id, '/'));
    km_stored_key stored;
    km_status status = km_store_read_key(store, namespace, km_arena_text(arena, id), arena, &stored);
    if (status.code == KM_NOT_FOUND)
        return KM_SUCCESS;
    KM_TRY(status);
    if (!stored.key->published || stored.key->state != PB__KEY_STATE__KEY_STATE_ENABLED ||
        !km_object_may_be_published(stored.key))
        return KM_SUCCESS;

    KM_AUTO(km_buffer) json = {0};
    KM_TRY(km_jwks_append_newest(stored.key, MAX_VERSIONS, &json));
    *out = km_arena_text(arena, km_buffer_span(&json));
    return KM_SUCCESS;
}

static KM_RESULT read_entry(km_store *store, km_span id, km_arena *arena, void **row) {
    stored_entry *entry = *row = KM_ARENA_NEW(arena, stored_entry, 1);
    if (km_span_equal(id, LIST_ID))
        return km_store_list_published_keys(store, arena, &entry->names, &entry->name_count);

    km_status status = read_jwks(store, id, arena, &entry->jwks);
    entry->damaged = status.code == KM_DATA_LOSS;
    if (!entry->damaged)
        return status;
    km_log(KM_LOG_ERROR, "a published key cannot be served", "key", km_arena_text(arena, id), "cause", status.message);
    return KM_SUCCESS;
}

static void release(km_cached *cached) {
    free(KM_CONTAINER(cached, cached_entry, cached));
}

static km_span place(km_span bytes, uint8_t **room) {
    km_span placed = {*room, bytes.len};
    if (bytes.len > 0)
        *room = (uint8_t *)memcpy(*room, bytes.data, bytes.len) + bytes.len;
    return placed;
}

static KM_RESULT build_entry(void *context, km_span id, const void *row, km_cached **out) {
    const stored_entry *stored = row;
    KM_AUTO(km_buffer) encoded = {0};
    if (stored->jwks) {
        Pb__GetJwksResponse response = PB__GET_JWKS_RESPONSE__INIT;
        response.jwks = stored->jwks;
        response.max_age_seconds = ((const km_jwks_path *)context)->max_age_seconds;
        km_pack(&response, &encoded);
    }
    size_t bytes = sizeof(cached_entry) + encoded.len;
    for (size_t i = 0; i < stored->name_count; i++)
        bytes += sizeof(km_span) + strlen(stored->names[i]);

    cached_entry *entry = km_alloc(1, bytes);
    entry->cached = (km_cached){.release = release, .bytes = bytes};
    entry->is_list = km_span_equal(id, LIST_ID);
    entry->damaged = stored->damaged;
    entry->name_count = stored->name_count;
    uint8_t *room = (uint8_t *)&entry->names[entry->name_count];
    entry->response = place(km_buffer_span(&encoded), &room);
    for (size_t i = 0; i < entry->name_count; i++)
        entry->names[i] = place(km_span_of(stored->names[i]), &room);
    *out = &entry->cached;
    return KM_SUCCESS;
}

// ---- Answering calls

// Whatever the reason, so that a stranger learns nothing of the keys and namespaces that exist.
static KM_RESULT not_published(void) {
    return km_fail(KM_NOT_FOUND, "no key of that name is published in that namespace");
}

static void answer(km_call *call, cached_entry *entry) {
    entry->cached.used = true;
    if (entry->response.len == 0) {
        km_call_fail(call, entry->damaged ? km_fail(KM_DATA_LOSS, "the key is damaged; see the coordinator's log")
                                          : not_published());
        return;
    }

    km_jwks_path *path = call->pipeline->jwks;
    km_rate *host_rate = &path->host_rates[km_caller_host(call->caller) % HOST_SLOTS];
    uint32_t bytes = (uint32_t)KM_MAX(entry->response.len, MIN_CHARGED_BYTES);
    int64_t now_us = call->pipeline->loop->now_us;
    if (km_rate_allows(host_rate, HOST_BYTES_PER_SECOND / bytes, now_us) &&
        km_rate_allows(&path->rate, BYTES_PER_SECOND / bytes, now_us))
        km_call_finish(&call->job, &(km_status){.code = KM_OK}, entry->response);
    else
        km_call_fail(call, km_fail(KM_BUSY, "too many key sets are being fetched; keep a copy, and try again shortly"));
}

// NULL if it is not cached. The call has then failed, or waits to be resumed.
static cached_entry *find_or_look_up(km_call *call, km_span id) {
    km_cache *cache = call->pipeline->jwks->cache;
    km_cached *cached = km_cache_get(cache, id);
    if (cached)
        return KM_CONTAINER(cached, cached_entry, cached);
    km_status status = km_cache_look_up(cache, id, km_caller_host(call->caller), &call->job);
    if (status.code != KM_OK)
        km_call_fail(call, status);
    return NULL;
}

static int compare_names(const void *left, const void *right) {
    const km_span *a = left, *b = right;
    int order = memcmp(a->data, b->data, KM_MIN(a->len, b->len));
    return order ? order : (a->len > b->len) - (a->len < b->len);
}

static void continue_with_list(km_call *call, cached_entry *list) {
    list->cached.used = true;
    km_cached_key_id room;
    km_span id = km_cached_key_id_of(km_caller_namespace(call->caller, NULL), call->key_name, &room);
    if (!bsearch(&id, list->names, list->name_count, sizeof id, compare_names)) {
        km_call_fail(call, not_published());
        return;
    }
    cached_entry *entry = find_or_look_up(call, id);
    if (entry)
        answer(call, entry);
}

static void resume(km_job *job, const km_status *status, km_cached *value, bool fresh) {
    (void)fresh;
    km_call *call = km_call_of(job);
    cached_entry *entry = value ? KM_CONTAINER(value, cached_entry, cached) : NULL;
    if (!entry) // The database's own words are not for strangers.
        km_call_fail(call, km_fail(status->code, "the key set cannot be read now; try again shortly"));
    else if (entry->is_list)
        continue_with_list(call, entry);
    else
        answer(call, entry);
}

static KM_RESULT read_request(km_call *call) {
    if (call->request.len > MAX_REQUEST_BYTES)
        return km_fail(KM_INVALID, "the request is over the limit of %d bytes", MAX_REQUEST_BYTES);
    KM_AUTO(km_arena) arena = {0};
    Pb__GetJwksRequest *request = NULL;
    KM_TRY(km_unpack_strict(call->method->request, call->request, &arena, &request));
    return km_call_read_key_name(call);
}

void km_jwks_path_enter(km_call *call) {
    km_status status = read_request(call);
    if (status.code != KM_OK) {
        km_call_fail(call, status);
        return;
    }
    cached_entry *list = find_or_look_up(call, LIST_ID);
    if (list)
        continue_with_list(call, list);
}

// ---- Following changes

void km_jwks_path_note_change(km_jwks_path *path, const km_change *change) {
    km_span namespace = km_span_of(change->namespace), name = km_span_of(change->name);
    km_cached_key_id room;
    if (change->kind == KM_CHANGED_PUBLISHED_KEYS)
        km_cache_invalidate(path->cache, LIST_ID);
    else if (change->kind == KM_CHANGED_KEY && km_name_valid(namespace) && km_name_valid(name))
        km_cache_invalidate(path->cache, km_cached_key_id_of(namespace, name, &room));
}

void km_jwks_path_flush(km_jwks_path *path) {
    km_cache_flush(path->cache);
}

km_status km_jwks_path_open(km_database *database, const km_options *options, size_t cache_bytes, km_jwks_path **out) {
    km_jwks_path *path = *out = KM_NEW(km_jwks_path);
    path->max_age_seconds = (uint32_t)(km_options_number(options, "jwks-max-age") / 1000);
    km_cache_config config = {.read = read_entry,
                              .build = build_entry,
                              .resume = resume,
                              .context = path,
                              .max_bytes = cache_bytes,
                              .max_lookups = MAX_LOOKUPS};
    return km_cache_open(database, &config, &path->cache);
}
