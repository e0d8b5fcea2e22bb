#include "client/kmsctl/apply/kmip_bindings.h"

#include "client/kmsctl/apply/report.h"
#include "common/base/name.h"
#include "common/checks/role_check.h"
#include "common/formats/message.h"

// The item may be NULL, or of any kind.
static const Pb__KmipBinding *binding_of(const km_state_item *item) {
    return item && item->kind == KM_STATE_ROLE ? ((const Pb__Role *)item->message)->kmip : NULL;
}

static bool overlaps(const Pb__KmipBinding *binding, const char *certificate_name) {
    for (size_t i = 0; i < binding->n_certificate_names; i++)
        if (km_role_patterns_nest(binding->certificate_names[i], certificate_name))
            return true;
    return false;
}

static const km_state_item *other_holder(const km_apply *run, const km_state_item *role, bool is_common,
                                         const char *name) {
    for (const km_state_item *item = run->wanted.items; item < run->wanted.items + run->wanted.count; item++) {
        const Pb__KmipBinding *binding = binding_of(item);
        if (!binding || (strcmp(item->namespace, role->namespace) == 0 && strcmp(item->name, role->name) == 0))
            continue;
        if (is_common ? km_names_include(binding->common_names, binding->n_common_names, name)
                      : overlaps(binding, name))
            return item;
    }
    return NULL;
}

const km_state_item *km_apply_kmip_name_taker(const km_apply *run, const km_state_item *role) {
    const Pb__KmipBinding *binding = binding_of(role);
    const km_state_item *other = NULL;
    for (size_t i = 0; binding && !other && i < binding->n_certificate_names; i++)
        other = other_holder(run, role, false, binding->certificate_names[i]);
    for (size_t i = 0; binding && !other && i < binding->n_common_names; i++)
        other = other_holder(run, role, true, binding->common_names[i]);
    return other;
}

static void drop_taken(const km_apply *run, const km_state_item *role, bool is_common, const char ***names,
                       size_t *count) {
    const char **kept = KM_ARENA_NEW(run->arena, const char *, *count);
    size_t kept_count = 0;
    for (size_t i = 0; i < *count; i++)
        if (!other_holder(run, role, is_common, (*names)[i]))
            kept[kept_count++] = (*names)[i];
    *names = kept;
    *count = kept_count;
}

Pb__Role *km_apply_without_taken_kmip_names(const km_apply *run, const km_state_item *role) {
    Pb__KmipBinding *binding = KM_ARENA_NEW(run->arena, Pb__KmipBinding, 1);
    *binding = *binding_of(role);
    drop_taken(run, role, false, &binding->certificate_names, &binding->n_certificate_names);
    drop_taken(run, role, true, &binding->common_names, &binding->n_common_names);

    Pb__Role *rest = KM_ARENA_NEW(run->arena, Pb__Role, 1);
    *rest = *(const Pb__Role *)role->message;
    rest->kmip = binding->n_certificate_names + binding->n_common_names > 0 ? binding : NULL;
    return km_role_admits_anyone(rest) ? rest : NULL;
}

km_status km_apply_check_kmip_binding(km_apply *run, const km_apply_change *change) {
    if (!run->session.is_cluster_admin && !km_messages_equal(binding_of(change->wanted), binding_of(change->present)))
        return km_fail(KM_DENIED, "permission denied: only an admin of the default namespace can change KMIP bindings");
    const km_state_item *other = km_apply_kmip_name_taker(run, change->wanted);
    if (other)
        return km_fail(KM_INVALID, "the %s binds one of its KMIP names too, by name or by pattern",
                       km_apply_title(run, other));
    return KM_SUCCESS;
}
