#include "coordinator/control/login/role_giver.h"

#include "coordinator/control/access/token_issue.h"

km_status km_role_check_giver(km_handler_context *context, const Pb__Role *role) {
    uint32_t own_limit = context->token->rate_limit;
    if (own_limit && (role->rate_limit == 0 || role->rate_limit > own_limit))
        return km_fail(KM_DENIED, "permission denied: the role needs a rate limit no higher than the caller's own, %u",
                       own_limit);
    return km_check_policies_to_give(context, role->policies, role->n_policies);
}
