// ListOwnGrants.
#include "common/base/name.h"
#include "coordinator/control/access/handlers.h"
#include "coordinator/control/access/named_grants.h"

km_status km_handle_list_own_grants(km_handler_context *context, const Pb__ListOwnGrantsRequest *request,
                                    Pb__ListOwnGrantsResponse *response) {
    km_span key = km_span_of(request->key);
    if (key.len > 0)
        KM_TRY(km_name_check(key, "key"));
    km_actor actor = km_actor_of(context->grants, context->token->namespace_, context->named_namespace);

    km_named_grant grants[KM_MAX_NAMED_GRANTS];
    size_t count = km_named_grants_list(grants);
    response->grants = KM_ARENA_NEW(context->arena, Pb__Grant *, count);
    for (size_t i = 0; i < count; i++) {
        if (!km_named_grant_is_checked(&grants[i]))
            continue;
        Pb__Grant *grant = response->grants[response->n_grants++] = km_pb_new(context->arena, &pb__grant__descriptor);
        grant->name = grants[i].name;
        grant->on_keys = km_named_grant_is_on_keys(&grants[i]);
        grant->allowed = km_named_grant_ask(&grants[i], actor, key).allowed;
    }
    return KM_SUCCESS;
}
