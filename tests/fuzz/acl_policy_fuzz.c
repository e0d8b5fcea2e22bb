#include "client/kmsctl/migrate/access/translation.h"
#include "common/checks/policy_check.h"

// Reads a policy of Vault, and translates it. Keymill must accept the result unless it is too large.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_arena) arena = {0};
    const km_acl_rule *rules = NULL;
    if (km_acl_policy_parse((km_span){data, size}, &arena, &rules).code != KM_OK)
        return 0;

    km_acl_table table = {0};
    km_acl_table_add(&table, rules, "transit", &arena);
    const km_key_naming naming = {.prefix = "eu-"};
    km_translator translator = km_translator_make(km_key_classes_make(&table, &naming, &arena), &arena);
    km_translator_add(&translator, &table);
    km_notes notes = {.arena = &arena};
    Pb__Policy *policy = km_translate(&translator, &(km_translation){.rules = &table, .subject = "policy"}, &notes);

    policy->name = "policy";
    km_status checked = km_policy_check(policy);
    if (checked.code != KM_OK && !strstr(checked.message, "at most"))
        km_panic(checked.message);
    return 0;
}
