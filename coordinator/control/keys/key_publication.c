#include "coordinator/control/keys/key_publication.h"

#include "common/objects/object_use.h"
#include "store/presence.h"
#include "store/published_keys.h"

km_status km_key_set_published(km_handler_context *context, Pb__Key *key, bool published) {
    if (published == key->published)
        return KM_SUCCESS;
    key->published = published;
    if (!published)
        return km_store_remove_published_key(context->store, key->id);

    // Otherwise a caller who may not read the public keys could publish them, and read them then.
    if (!km_context_allows(context, KM_METHOD_GET_PUBLIC_KEY, key->name))
        return km_fail(KM_DENIED, "permission denied: publishing a key also needs the grant 'key.public'");
    const km_key_type *type = NULL;
    KM_TRY(km_key_check_public_signer(key, "be published", &type));
    if (!km_object_may_be_published(key))
        return km_fail(KM_PRECONDITION,
                       "the object '%s' is compromised, or its usage mask allows neither Sign nor Verify, so it cannot "
                       "be published",
                       key->name);
    // Such a coordinator would not serve the key, and would announce its automatic rotations too briefly.
    KM_TRY(km_store_require_upgrade(context->store, "a published key"));
    return km_store_check_room_to_publish(context->store);
}

int64_t km_key_promotion_wait_seconds(const km_handler_context *context, const Pb__Key *key) {
    int64_t wait_ms = km_options_number(context->options, "promotion-wait");
    // A coordinator without its database may serve the old set for a while. A proxy may then keep that, and a verifier
    // that ignores the header Age may keep it for as long again.
    int64_t cached_ms =
        km_options_number(context->options, "max-staleness") + 2 * km_options_number(context->options, "jwks-max-age");
    return (key->published ? KM_MAX(wait_ms, cached_ms) : wait_ms) / 1000;
}
