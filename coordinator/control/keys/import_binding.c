// A piece is known by its AES-KWP part. That is deterministic and authenticated, so nobody can make another form of it
// without the one-time key. Two keys that share a one-time key stay independent.
#include "coordinator/control/keys/import_binding.h"

#include "common/crypto/import_wrap.h"
#include "coordinator/access/decision.h"
#include "store/transaction.h"

typedef struct {
    km_span *parts;
    size_t count;
} kwp_parts;

static void add_part(kwp_parts *found, const km_import_list *list, ProtobufCBinaryData wrapped) {
    km_span part = km_span_from(km_pb_span(wrapped), list->shared_wrapping_key.len > 0 ? 0 : KM_IMPORT_OAEP_BYTES);
    if (part.len > 0)
        found->parts[found->count++] = part;
}

static KM_RESULT find_parts(const km_import_list *lists, size_t list_count, km_arena *arena, kwp_parts *out) {
    size_t versions = 0;
    for (const km_import_list *list = lists; list < lists + list_count; list++) {
        KM_TRY(km_import_list_check_sizes(list));
        versions += list->count;
    }

    *out = (kwp_parts){.parts = KM_ARENA_NEW(arena, km_span, 2 * versions)};
    for (const km_import_list *list = lists; list < lists + list_count; list++) {
        for (size_t i = 0; i < list->count; i++) {
            add_part(out, list, list->versions[i]->wrapped_key);
            add_part(out, list, list->versions[i]->wrapped_hmac_key);
        }
    }
    return KM_SUCCESS;
}

static bool caller_may(const km_handler_context *context, km_method_id method, const km_import_target *target) {
    km_actor actor = km_actor_of(context->grants, context->token->namespace_, target->namespace);
    return km_decide(actor, method, KM_SCOPE_KEY, km_span_of(target->key_name)) == KM_DECISION_ALLOWED;
}

static bool is_allowed(const km_handler_context *context, const km_import_target *first,
                       const km_import_target *wanted) {
    bool same_key = strcmp(first->namespace, wanted->namespace) == 0 && strcmp(first->key_name, wanted->key_name) == 0;
    if (!same_key && !caller_may(context, KM_METHOD_IMPORT_KEY, first))
        return false;
    if (wanted->exportability != KM_IMPORT_EXPORTABLE)
        return true;
    if (same_key)
        return first->exportability != KM_IMPORT_NOT_EXPORTABLE;
    // A second exportable copy shows nothing new to a caller who may export the first.
    return first->exportability == KM_IMPORT_EXPORTABLE && caller_may(context, KM_METHOD_EXPORT_KEY, first);
}

km_status km_import_bind(km_handler_context *context, const char *key_name, km_import_exportability exportability,
                         const km_import_list *lists, size_t list_count) {
    kwp_parts found;
    KM_TRY(find_parts(lists, list_count, context->arena, &found));
    if (found.count == 0)
        return KM_SUCCESS;

    const km_import_target wanted = {
        .namespace = context->namespace, .key_name = key_name, .exportability = exportability};
    km_import_target *bound = NULL;
    size_t bound_count = 0;
    KM_AUTO(km_transaction) transaction = {0};
    KM_TRY(km_transaction_begin(context->store, KM_TRANSACTION_DURABLE, &transaction));
    KM_TRY(km_store_bind_wrapped_imports(context->store, found.parts, found.count, &wanted, context->arena, &bound,
                                         &bound_count));
    for (size_t i = 0; i < bound_count; i++)
        if (!is_allowed(context, &bound[i], &wanted))
            return km_fail(KM_DENIED, "permission denied: these wrapped bytes were sent before, for another key or as "
                                      "not exportable; wrap the material again, with a new one-time key");
    return km_transaction_commit(&transaction);
}
