#include "coordinator/control/access/rule_list.h"

km_status km_rule_list_add(km_rule_list *list, const char *policy, bool deny, size_t number, const Pb__Rule *rule) {
    Pb__PolicyRule placed = PB__POLICY_RULE__INIT;
    placed.policy = policy;
    placed.deny = deny;
    placed.number = (uint32_t)number;
    placed.rule = (Pb__Rule *)rule;
    KM_AUTO(km_buffer) packed = {0};
    km_pack(&placed, &packed);

    if (list->count == list->max_count || list->bytes + packed.len > list->max_bytes)
        list->full = true;
    if (list->full)
        return KM_SUCCESS;

    if (!list->rules)
        list->rules = KM_ARENA_NEW(list->arena, Pb__PolicyRule *, list->max_count);
    KM_TRY(km_unpack(&pb__policy_rule__descriptor, km_buffer_span(&packed), list->arena, &list->rules[list->count]));
    list->count++;
    list->bytes += packed.len;
    return KM_SUCCESS;
}

Pb__Rule *km_rule_of_admin(km_arena *arena) {
    const char **everything = KM_ARENA_NEW(arena, const char *, 1);
    everything[0] = "*";
    Pb__Rule *rule = km_pb_new(arena, &pb__rule__descriptor);
    rule->operations = rule->keys = everything;
    rule->n_operations = rule->n_keys = 1;
    return rule;
}
