// DescribeKey and ListKeys.
#include "coordinator/control/context/paging.h"
#include "coordinator/control/keys/handlers.h"
#include "coordinator/control/keys/key_settings.h"
#include "store/certificate_chains.h"
#include "store/key_uses.h"
#include "store/namespaces.h"

enum { ROWS_PER_READ = 250, MAX_ROWS_PER_CALL = 5000, MAX_PAGE_BYTES = 1 << 20 };
// The versions of several keys are read together until there are this many. A key's own are never split.
enum { VERSIONS_PER_READ = 1000 };
// What a reply has room for, beside its page token.
enum { MAX_LISTED_KEY_BYTES = KM_MAX_FRAME_BYTES - (2 << 10) };

km_status km_handle_describe_key(km_handler_context *context, const Pb__DescribeKeyRequest *request,
                                 Pb__DescribeKeyResponse *response) {
    km_stored_key stored;
    KM_TRY(km_store_read_key(context->store, context->namespace, request->key, context->arena, &stored));
    KM_TRY(km_store_load_last_uses(context->store, &stored));
    KM_TRY(km_store_load_certificate_chains(context->store, stored.key, NULL, context->arena));
    response->key = stored.key;
    return KM_SUCCESS;
}

typedef struct {
    km_handler_context *context;
    const Pb__ListKeysRequest *request;
    Pb__ListKeysResponse *response;
    size_t size, bytes;
    // The last key that was looked at.
    char name[KM_MAX_NAME_BYTES + 1], id[2 * KM_ID_BYTES + 1];
    bool full, at_end;
    int64_t unused_since, uses_start; // Only for a listing of unused keys.
} page;

static void move_past(page *listing, const Pb__Key *key) {
    km_span_to_text(km_span_of(key->name), listing->name, sizeof listing->name);
    km_span_to_text(km_span_of(key->id), listing->id, sizeof listing->id);
}

// A page token is a key's id, not its name: the key may be one that the caller must not learn of.
static KM_RESULT resume(page *listing) {
    KM_AUTO(km_arena) arena = {0};
    km_stored_key last;
    km_status status =
        km_store_read_key_settings_by_id(listing->context->store, listing->request->page_token, &arena, &last);
    if (status.code == KM_NOT_FOUND ||
        (status.code == KM_OK && strcmp(last.namespace, listing->context->namespace) != 0))
        return km_page_token_refused();
    KM_TRY(status);
    move_past(listing, last.key);
    return KM_SUCCESS;
}

static bool is_wanted(const page *listing, const Pb__Key *key) {
    for (size_t i = 0; i < listing->request->n_labels; i++) {
        const char *value = km_key_label(key, listing->request->labels[i]->key);
        if (!value || strcmp(value, listing->request->labels[i]->value) != 0)
            return false;
    }
    if (listing->request->unused_seconds && KM_MAX(key->create_time, key->last_use_time) > listing->unused_since)
        return false;
    return km_context_allows(listing->context, KM_METHOD_LIST_KEYS, key->name);
}

static bool gets_versions(const page *listing, const Pb__Key *key) {
    return listing->request->with_versions && km_context_allows(listing->context, KM_METHOD_DESCRIBE_KEY, key->name);
}

// Reads the versions of the first key, and of as many later ones that the page will show as one read may hold. It
// empties the arena first, so the keys of the read before must be on the page by now.
static KM_RESULT read_versions(const page *listing, km_stored_key *keys, size_t count, km_arena *arena) {
    km_stored_key *chosen[ROWS_PER_READ];
    size_t chosen_count = 0, versions = 0, room = listing->size - listing->response->n_keys;
    for (size_t i = 0; i < count && chosen_count < room && versions < VERSIONS_PER_READ; i++)
        if (is_wanted(listing, keys[i].key) && gets_versions(listing, keys[i].key)) {
            chosen[chosen_count++] = &keys[i];
            versions += keys[i].version_count;
        }

    km_store *store = listing->context->store;
    km_arena_free(arena);
    KM_TRY(km_store_count_keys_within_chain_bytes(store, chosen, chosen_count, MAX_PAGE_BYTES, &chosen_count));
    KM_TRY(km_store_load_versions_of_keys(store, chosen, chosen_count, arena));
    return km_store_load_certificate_chains_of_keys(store, chosen, chosen_count, arena);
}

// It may find the page full instead.
static KM_RESULT add_to_page(page *listing, Pb__Key *key) {
    // Calling it unused might get a key deleted that was in use until the upgrade or the restore.
    if (listing->unused_since < listing->uses_start)
        return km_fail(KM_PRECONDITION,
                       "the key '%s' is older than the record of uses, which began with an upgrade or a restore %lld "
                       "days ago; ask about a shorter time than that",
                       key->name, (long long)((listing->context->start_time - listing->uses_start) / 86400));

    // Versions can take megabytes, so a key whose versions do not fit starts the next page. One that fits in no reply
    // loses them, or the listing could never get past it.
    size_t bytes = key->n_versions > 0 ? protobuf_c_message_get_packed_size(&key->base) : 0;
    listing->full = listing->response->n_keys > 0 && listing->bytes + bytes > MAX_PAGE_BYTES;
    if (listing->full)
        return KM_SUCCESS;
    if (bytes > MAX_LISTED_KEY_BYTES)
        key->n_versions = 0;

    KM_AUTO(km_buffer) copy = {0};
    km_pack(key, &copy);
    listing->bytes += copy.len;
    return km_unpack(&pb__key__descriptor, km_buffer_span(&copy), listing->context->arena,
                     &listing->response->keys[listing->response->n_keys++]);
}

static KM_RESULT read_more_rows(page *listing) {
    // A key's row says which versions it must have, so both are read from one snapshot.
    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin_indexed_snapshot(listing->context->store, &snapshot));
    KM_AUTO(km_arena) arena = {0};
    KM_AUTO(km_arena) versions = {0};
    km_key_query query = {.namespace = listing->context->namespace,
                          .prefix = listing->request->prefix,
                          .name_contains = listing->request->name_contains,
                          .after_name = listing->name,
                          .after_id = listing->id,
                          .deleted = listing->request->deleted,
                          .limit = ROWS_PER_READ};
    km_stored_key *keys = NULL;
    size_t count = 0;
    KM_TRY(km_store_list_keys(listing->context->store, &query, &arena, &keys, &count));
    KM_TRY(km_store_load_last_uses_of_keys(listing->context->store, keys, count));

    for (size_t i = 0; i < count; i++) {
        if (is_wanted(listing, keys[i].key)) {
            // Only now is it known that there is a next page. Saying so earlier would betray hidden keys.
            listing->full = listing->response->n_keys == listing->size || listing->bytes >= MAX_PAGE_BYTES;
            if (listing->full)
                return KM_SUCCESS;
            if (!keys[i].versions && gets_versions(listing, keys[i].key))
                KM_TRY(read_versions(listing, keys + i, count - i, &versions));
            KM_TRY(add_to_page(listing, keys[i].key));
            if (listing->full)
                return KM_SUCCESS;
        }
        move_past(listing, keys[i].key);
    }
    listing->at_end = count < ROWS_PER_READ;
    return KM_SUCCESS;
}

km_status km_handle_list_keys(km_handler_context *context, const Pb__ListKeysRequest *request,
                              Pb__ListKeysResponse *response) {
    page listing = {.context = context, .request = request, .response = response};
    KM_TRY(km_page_size(request->page_size, &listing.size));
    if (strlen(request->prefix) > KM_MAX_NAME_BYTES || request->n_labels > KM_MAX_LABELS)
        return km_fail(KM_INVALID, "a listing takes a prefix of up to %d characters, and up to %d labels",
                       KM_MAX_NAME_BYTES, KM_MAX_LABELS);
    if (strlen(request->name_contains) > KM_MAX_NAME_BYTES)
        return km_fail(KM_INVALID, "the text to find in names has at most %d bytes, as a name has", KM_MAX_NAME_BYTES);
    if (request->with_versions && request->deleted)
        return km_fail(KM_INVALID, "deleted keys cannot be described, so they are not listed with their versions");

    if (request->unused_seconds) {
        listing.unused_since = context->start_time - (int64_t)KM_MIN(request->unused_seconds, INT64_MAX);
        KM_TRY(km_store_read_key_uses_start(context->store, &listing.uses_start));
    }
    if (request->page_token[0])
        KM_TRY(resume(&listing));

    response->keys = KM_ARENA_NEW(context->arena, Pb__Key *, listing.size);
    for (size_t rows = 0; rows < MAX_ROWS_PER_CALL && !listing.full && !listing.at_end; rows += ROWS_PER_READ)
        KM_TRY(read_more_rows(&listing));

    // Without this check, a mistyped namespace would pass for one without keys.
    if (response->n_keys == 0)
        KM_TRY(km_store_find_namespace(context->store, context->namespace, NULL));
    if (listing.full)
        response->next_page_token = response->keys[response->n_keys - 1]->id;
    else if (!listing.at_end)
        response->next_page_token = km_arena_text(context->arena, km_span_of(listing.id));
    return KM_SUCCESS;
}
