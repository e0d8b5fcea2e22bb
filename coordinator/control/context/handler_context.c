#include "coordinator/control/context/handler_context.h"

#include "common/base/name.h"
#include "common/formats/encoding.h"
#include "coordinator/control/context/loop_handoff.h"

bool km_context_allows(const km_handler_context *context, km_method_id method, const char *key) {
    return context->grants && km_grants_allow_key(context->grants, method, km_span_of(key));
}

km_status km_context_check_key_id(const km_handler_context *context, const Pb__Key *key) {
    if (context->key_id.len == 0 || strcmp(km_hex_text(context->key_id, context->arena), key->id) == 0)
        return KM_SUCCESS;
    return km_key_replaced(km_span_of(key->name));
}

bool km_context_is_admin(const km_handler_context *context) {
    return context->grants && context->grants->admin;
}

bool km_context_is_cluster_admin(const km_handler_context *context) {
    return km_context_is_admin(context) && strcmp(context->token->namespace_, KM_DEFAULT_NAMESPACE) == 0;
}

typedef struct {
    km_loop_handoff handoff;
    km_handler_context *context;
    Pb__GetClusterStatusResponse *view;
} view_handoff;

// On the loop's thread.
static void describe_view(km_post *post) {
    view_handoff *self = KM_CONTAINER(post, view_handoff, handoff.post);
    const km_viewer *viewer = &self->context->shared->viewer;
    self->view = viewer->describe(viewer->context, self->context->arena);
    km_loop_handoff_finish(&self->handoff);
}

Pb__GetClusterStatusResponse *km_context_local_view(km_handler_context *context) {
    view_handoff self = {.context = context};
    km_loop_handoff_start(&self.handoff, context->shared->loop, describe_view);
    km_loop_handoff_wait(&self.handoff);
    return self.view;
}
