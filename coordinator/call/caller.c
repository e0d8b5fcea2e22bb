#include "coordinator/call/caller.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <uthash.h>

// One byte over the limit is kept, so that the pipeline sees and refuses what is too long.
static km_span cut(km_span text, size_t limit) {
    text.len = KM_MIN(text.len, limit + 1);
    return text;
}

void km_caller_update(km_caller **caller, const km_credentials *credentials) {
    km_span token = cut(km_span_trim(credentials->token), KM_MAX_TOKEN_BYTES);
    km_span namespace = cut(credentials->namespace, KM_MAX_NAME_BYTES);
    const km_caller *old = *caller;
    // A connection's identity changes in one way only: it is empty once its certificate has expired.
    if (old && old->identity[0] == credentials->identity[0] && old->token.len == token.len &&
        CRYPTO_memcmp(old->token.data, token.data, token.len) == 0 && km_span_equal(old->asked_namespace, namespace))
        return;

    km_caller *fresh = KM_NEW(km_caller);
    fresh->references = 1;
    fresh->token = km_secret_copy(token);
    if (!SHA256(fresh->token.data, fresh->token.len, fresh->token_hash))
        km_panic("OpenSSL has no SHA-256");
    fresh->asked_namespace = (km_span){(const uint8_t *)km_text_copy(namespace), namespace.len};
    fresh->address = km_text_copy(km_span_of(credentials->address));
    fresh->identity = km_text_copy(km_span_of(credentials->identity));
    fresh->kmip_certificate = credentials->kmip_certificate;

    km_caller_free(caller);
    *caller = fresh;
}

static void destroy(km_post *post) {
    km_caller *ending = KM_CONTAINER(post, km_caller, destroy);
    km_caller_remember_principal(ending, NULL);
    km_secret_free(&ending->token);
    free((void *)ending->asked_namespace.data);
    free(ending->address);
    free(ending->identity);
    free(ending);
}

void km_caller_free(km_caller **caller) {
    km_caller *ending = *caller;
    *caller = NULL;
    if (!ending)
        return;
    ending->references--;
    if (ending->references > 0)
        return;

    ending->destroy.run = destroy;
    if (ending->pipeline_loop)
        km_loop_post(ending->pipeline_loop, &ending->destroy);
    else
        destroy(&ending->destroy);
}

km_span km_caller_namespace(const km_caller *caller, const km_principal *principal) {
    if (caller->asked_namespace.len > 0)
        return caller->asked_namespace;
    return principal ? principal->namespace : km_span_of(KM_DEFAULT_NAMESPACE);
}

uintptr_t km_caller_host(const km_caller *caller) {
    const char *address = caller->address, *colon = strrchr(address, ':');
    unsigned hash = 0;
    HASH_VALUE(address, colon ? (size_t)(colon - address) : strlen(address), hash);
    return hash;
}

void km_caller_remember_principal(km_caller *caller, km_principal *principal) {
    // What was allowed on the key was allowed to the former principal.
    km_caller_remember_key(caller, NULL, 0);
    if (principal)
        km_cached_hold(&principal->cached);
    if (caller->principal)
        km_cached_drop(&caller->principal->cached);
    caller->principal = principal;
}

void km_caller_remember_key(km_caller *caller, km_cached_key *key, km_method_id allowed) {
    if (key)
        km_cached_hold(&key->cached);
    if (caller->key)
        km_cached_drop(&caller->key->cached);
    caller->key = key;
    caller->allowed_on_key = allowed;
}
