// SearchKeys. The index proposes keys, newest first, and each key's authenticated record decides.
#include "common/base/clock.h"
#include "common/objects/attribute_filter.h"
#include "common/objects/object_use.h"
#include "coordinator/control/context/paging.h"
#include "coordinator/control/objects/handlers.h"
#include "coordinator/control/objects/search_area.h"
#include "store/keys.h"
#include "store/namespaces.h"

enum {
    MIN_ENTRIES_PER_READ = 16,
    MAX_ENTRIES_PER_READ = 2048,
    MAX_RECORDS_PER_READ = 128,
    MAX_ENTRIES = 1000 * 1000,
    MAX_RECORDS = 200 * 1000,
    FEW_ENTRIES = 256,
};

typedef struct {
    km_handler_context *context;
    const Pb__SearchKeysRequest *request;
    Pb__SearchKeysResponse *response;
    km_attributes filter;
    km_filter_terms indexed;
    km_search_area area;
    size_t to_skip, limit;
    size_t entries_read, records_read;
    // The last entry that was read.
    int64_t last_order;
    char last_id[2 * KM_ID_BYTES + 1];
} search;

static KM_RESULT index_damaged(void) {
    return km_fail(KM_DATA_LOSS, "the index of attributes was changed outside Keymill; run 'kmsctl key reindex'");
}

static KM_RESULT check_budget(const search *run) {
    if (run->entries_read > MAX_ENTRIES || run->records_read > MAX_RECORDS)
        return km_fail(KM_PRECONDITION, "the search has to look at too many keys; narrow it with a Name, an "
                                        "ObjectGroup or an attribute of your own");
    if (km_now_us() > run->context->deadline_us)
        return km_fail(KM_DEADLINE, "the search did not end in time; narrow it, or allow it longer");
    return KM_SUCCESS;
}

// Moves a term that few keys have to the front, where it decides which entries are read.
static KM_RESULT choose_first_term(search *run) {
    int64_t *terms = run->indexed.terms.items;
    for (size_t i = 0; run->indexed.terms.count > 1 && i < run->indexed.terms.count; i++) {
        int64_t term = terms[i], count = 0;
        KM_TRY(km_store_count_index_entries(run->context->store, &run->area, term, FEW_ENTRIES, &count));
        if (count < FEW_ENTRIES) {
            terms[i] = terms[0];
            terms[0] = term;
            break;
        }
    }
    return KM_SUCCESS;
}

static bool matches(const search *run, const Pb__Key *key) {
    const Pb__SearchKeysRequest *request = run->request;
    if (key->state > PB__KEY_STATE__KEY_STATE_DISABLED || key->n_attributes == 0 ||
        (request->objects_only && !km_key_is_object(key)))
        return false;
    if (request->object_state && km_object_state_at(key, run->context->start_time) != request->object_state)
        return false;
    return km_attribute_filter_matches(run->filter, KM_ATTRIBUTES_OF(key));
}

static KM_RESULT consider(search *run, const km_index_entry *entry, const km_stored_key *stored) {
    // A client that is told of no such key would make a new one, and go on without the key to its data.
    if (!stored->key)
        return km_fail(KM_DATA_LOSS,
                       "the index of attributes lists a key whose record is missing; run 'kmsctl doctor'");
    if (strcmp(stored->namespace, run->context->namespace) != 0 || !matches(run, stored->key))
        return KM_SUCCESS;
    // Policy was asked about the entry's name, and the entry's place makes it the newest match.
    if (strcmp(stored->key->name, entry->name) != 0 || stored->key->creation_order != entry->creation_order)
        return index_damaged();

    Pb__SearchKeysResponse *response = run->response;
    if (run->to_skip > 0)
        run->to_skip--;
    else if (response->n_keys == run->limit)
        response->more = true;
    else
        response->keys[response->n_keys++] = km_arena_text(run->context->arena, km_span_of(stored->key->name));
    return KM_SUCCESS;
}

static KM_RESULT check_records(search *run, const km_index_entry *entries, size_t count) {
    KM_TRY(check_budget(run));
    KM_AUTO(km_arena) arena = {0};
    const char **ids = KM_ARENA_NEW(&arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        ids[i] = entries[i].key_id;
    km_stored_key *keys = NULL;
    KM_TRY(km_store_read_many_key_settings(run->context->store, ids, count, &arena, &keys));
    run->records_read += count;
    for (size_t i = 0; i < count && !run->response->more; i++)
        KM_TRY(consider(run, &entries[i], &keys[i]));
    return KM_SUCCESS;
}

// Entries must descend strictly, so that no key can be listed twice.
static KM_RESULT move_past(search *run, const km_index_entry *entry) {
    if (entry->creation_order > run->last_order ||
        (entry->creation_order == run->last_order && strcmp(entry->key_id, run->last_id) >= 0))
        return index_damaged();
    run->last_order = entry->creation_order;
    return km_span_to_text(km_span_of(entry->key_id), run->last_id, sizeof run->last_id) ? KM_SUCCESS : index_damaged();
}

static bool is_candidate(const search *run, const km_index_entry *entry) {
    if (!entry->has_all_terms || (run->indexed.object_type && entry->object_type != run->indexed.object_type))
        return false;
    if (!entry->object_type && (run->request->objects_only || run->request->object_state))
        return false;
    return km_span_starts_with(km_span_of(entry->name), run->request->prefix) &&
           km_context_allows(run->context, KM_METHOD_SEARCH_KEYS, entry->name);
}

// Keeps the entries whose records must be read. Where the index alone decides, those before the offset are only
// counted. Otherwise a client that pages through n keys would have n * n records read.
static KM_RESULT keep_candidates(search *run, km_index_entry *entries, size_t *count) {
    size_t kept = 0;
    for (const km_index_entry *entry = entries; entry < entries + *count; entry++) {
        KM_TRY(move_past(run, entry));
        if (!is_candidate(run, entry))
            continue;
        if (run->indexed.exact && run->to_skip > 0)
            run->to_skip--;
        else
            entries[kept++] = *entry;
    }
    *count = kept;
    return KM_SUCCESS;
}

// One more than the answer holds, to learn whether there are more.
static size_t matches_needed(const search *run) {
    return run->to_skip + run->limit + 1 - run->response->n_keys;
}

static KM_RESULT read_entries(search *run, size_t limit, bool *at_end) {
    KM_TRY(check_budget(run));
    KM_AUTO(km_arena) arena = {0};
    km_index_entry after = {.creation_order = run->last_order, .key_id = run->last_id}, *entries = NULL;
    size_t count = 0;
    KM_TRY(km_store_read_index_entries(run->context->store, &run->area, run->indexed.terms, &after, limit, &arena,
                                       &entries, &count));
    run->entries_read += count;
    *at_end = count < limit;
    KM_TRY(keep_candidates(run, entries, &count));

    for (size_t done = 0; done < count && !run->response->more;) {
        size_t useful = run->indexed.exact ? matches_needed(run) : MAX_RECORDS_PER_READ;
        size_t batch = KM_MIN(count - done, KM_MIN(useful, MAX_RECORDS_PER_READ));
        KM_TRY(check_records(run, entries + done, batch));
        done += batch;
    }
    return KM_SUCCESS;
}

static KM_RESULT check_request(const Pb__SearchKeysRequest *request) {
    if (request->limit > KM_MAX_SEARCH_RESULTS)
        return km_fail(KM_INVALID, "a search gives at most %d keys at a time", KM_MAX_SEARCH_RESULTS);
    if (strlen(request->prefix) > KM_MAX_NAME_BYTES)
        return km_fail(KM_INVALID, "a search takes a prefix of up to %d characters", KM_MAX_NAME_BYTES);
    return KM_SUCCESS;
}

km_status km_handle_search_keys(km_handler_context *context, const Pb__SearchKeysRequest *request,
                                Pb__SearchKeysResponse *response) {
    KM_TRY(check_request(request));
    km_attributes filter = {0};
    KM_TRY(km_attribute_filter_make(KM_ATTRIBUTES_OF(request), context->arena, &filter));
    search run = {.context = context,
                  .request = request,
                  .response = response,
                  .filter = filter,
                  .indexed = km_terms_of_filter(context->namespace, filter, context->arena),
                  .to_skip = request->offset,
                  .limit = request->limit ? request->limit : KM_DEFAULT_PAGE_SIZE,
                  .last_order = INT64_MAX};
    run.indexed.exact = run.indexed.exact && !request->object_state; // A state changes as time passes.
    response->keys = KM_ARENA_NEW(context->arena, const char *, run.limit);

    KM_AUTO(km_transaction) snapshot = {0};
    KM_TRY(km_transaction_begin_indexed_snapshot(context->store, &snapshot));
    KM_TRY(km_search_area_find(context, request->prefix, run.indexed.terms.items[0], &run.area));
    KM_TRY(choose_first_term(&run));
    bool at_end = false;
    // The longer it takes, the fewer of the entries match, and the more are read at once.
    for (size_t least = MIN_ENTRIES_PER_READ; !at_end && !response->more;) {
        KM_TRY(read_entries(&run, KM_MIN(KM_MAX(matches_needed(&run), least), MAX_ENTRIES_PER_READ), &at_end));
        least = KM_MIN(2 * least, MAX_ENTRIES_PER_READ);
    }

    // Without this check, a mistyped namespace would pass for one without such keys.
    return response->n_keys > 0 ? KM_SUCCESS : km_store_find_namespace(context->store, context->namespace, NULL);
}
