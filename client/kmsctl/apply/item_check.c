// Checks each item of the file as the coordinator will, and fills in the defaults that the coordinator would. Without
// those, a stored item would never equal the file's.
#include "client/kmsctl/apply/report.h"
#include "common/checks/issuer_check.h"
#include "common/checks/key_check.h"
#include "common/checks/policy_check.h"
#include "common/checks/role_check.h"
#include "common/net/http/http_client.h"

static KM_RESULT check_key(Pb__Key *key) {
    key->type = *key->type ? key->type : KM_DEFAULT_KEY_TYPE;
    key->backend = *key->backend ? key->backend : KM_SOFTWARE_BACKEND;
    const km_key_type *type = NULL;
    KM_TRY(km_key_type_find_native(km_span_of(key->type), &type));
    KM_TRY(km_key_check_size(type, key->size_bytes));
    KM_TRY(km_key_type_check_derivation(type, key->derived, key->convergent));
    KM_TRY(km_key_check_backend(key->backend, key->group, key->convergent));
    if (key->published)
        KM_TRY(km_key_check_public_signer(key, "be published", &type));

    if (key->n_labels > KM_MAX_LABELS)
        return km_fail(KM_INVALID, "a key has at most %d labels", KM_MAX_LABELS);
    for (size_t i = 0; i < key->n_labels; i++)
        KM_TRY(km_label_check(key->labels[i]->key, key->labels[i]->value));
    return KM_SUCCESS;
}

static KM_RESULT check_item(const km_state_item *item) {
    switch (item->kind) {
    case KM_STATE_ISSUER:
        return km_issuer_check(item->message, km_http_client_check_url);
    case KM_STATE_KEY:
        return check_key(item->message);
    case KM_STATE_POLICY:
        return km_policy_check(item->message);
    case KM_STATE_ROLE:
        return km_role_check(item->message);
    default:
        return KM_SUCCESS;
    }
}

void km_apply_check_items(km_apply *run) {
    for (size_t i = 0; i < run->wanted.count; i++)
        km_apply_problem(run, &run->wanted.items[i], check_item(&run->wanted.items[i]));
}
