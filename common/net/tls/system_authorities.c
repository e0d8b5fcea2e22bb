#include "common/net/tls/system_authorities.h"

#include <pthread.h>

#include <openssl/err.h>

#include "common/system/file_stamp.h"

static struct {
    pthread_mutex_t lock; // Guards the rest.
    X509_STORE *store;
    km_file_stamp bundle_stamp, folder_stamp;
} loaded = {.lock = PTHREAD_MUTEX_INITIALIZER};

static X509_STORE *load(const char *bundle, const char *folder) {
    X509_STORE *store = X509_STORE_new();
    // As with libcurl's own store, an intermediate authority that is listed is trusted without its root.
    if (store && X509_STORE_load_file(store, bundle) == 1 && (!folder || X509_STORE_load_path(store, folder) == 1) &&
        X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN) == 1)
        return store;
    X509_STORE_free(store);
    ERR_clear_error();
    return NULL;
}

X509_STORE *km_system_authorities(const char *bundle, const char *folder) {
    pthread_mutex_lock(&loaded.lock);
    bool bundle_changed = km_file_changed(bundle, &loaded.bundle_stamp);
    // A store keeps each certificate that it has once found in the folder, even after its file is gone.
    bool folder_changed = folder && km_file_changed(folder, &loaded.folder_stamp);
    if (bundle_changed || folder_changed || !loaded.store) {
        X509_STORE_free(loaded.store);
        loaded.store = load(bundle, folder);
    }
    X509_STORE *store = loaded.store && X509_STORE_up_ref(loaded.store) == 1 ? loaded.store : NULL;
    pthread_mutex_unlock(&loaded.lock);
    return store;
}
