// A MODEL of OpenSSL 3.1's FIPS provider, which does not approve Ed25519. It is the provider in OLDER_FIPS_MODULE, less
// that algorithm.
#include <dlfcn.h>
#include <openssl/core.h>
#include <openssl/core_dispatch.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ROWS = 256 };

static OSSL_FUNC_provider_query_operation_fn *real_query;

static const OSSL_ALGORITHM *query(void *provider, int operation, int *no_cache) {
    static OSSL_ALGORITHM keys[MAX_ROWS], signatures[MAX_ROWS];
    const OSSL_ALGORITHM *row = real_query(provider, operation, no_cache);
    if (!row || (operation != OSSL_OP_KEYMGMT && operation != OSSL_OP_SIGNATURE))
        return row;
    OSSL_ALGORITHM *kept = operation == OSSL_OP_KEYMGMT ? keys : signatures;
    for (size_t count = 0; row->algorithm_names && count < MAX_ROWS - 1; row++)
        if (!strstr(row->algorithm_names, "ED25519"))
            kept[count++] = *row;
    return kept;
}

__attribute__((visibility("default"))) int OSSL_provider_init(const OSSL_CORE_HANDLE *core, const OSSL_DISPATCH *in,
                                                              const OSSL_DISPATCH **out, void **provider) {
    static OSSL_DISPATCH functions[MAX_ROWS];
    const char *path = getenv("OLDER_FIPS_MODULE");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    OSSL_provider_init_fn *start = library ? (OSSL_provider_init_fn *)dlsym(library, "OSSL_provider_init") : NULL;
    const OSSL_DISPATCH *real = NULL;
    if (!start || !start(core, in, &real, provider))
        return 0;

    for (size_t i = 0; real[i].function_id && i < MAX_ROWS - 1; i++) {
        functions[i] = real[i];
        if (real[i].function_id == OSSL_FUNC_PROVIDER_QUERY_OPERATION) {
            real_query = OSSL_FUNC_provider_query_operation(&real[i]);
            functions[i].function = (void (*)(void))query;
        }
    }
    *out = functions;
    return 1;
}
