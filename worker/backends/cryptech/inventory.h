// The keys that Keymill has on a card. Each copy of a key has another uuid, so a key is known by its label, which names
// the cluster, the version and the public key. One worker owns a card: it reads the labels when it connects, and keeps
// them.
#pragma once

#include <pthread.h>

#include "common/base/limits.h"
#include "worker/backends/cryptech/session.h"

enum {
    // Exportable, for the group's other cards. The flag cannot be set later, and a card may be enrolled at any time.
    KM_CARD_KEY_FLAGS = KM_CARD_FLAG_SIGN | KM_CARD_FLAG_TOKEN | KM_CARD_FLAG_EXPORTABLE,
    KM_CARD_LABEL = 3, // PKCS#11's CKA_LABEL, under which Cryptech's own tools show it.
    KM_MAX_CARD_KEYS = 2048,
};

typedef struct {
    km_card_uuid uuid;
    enum { KM_OBJECT_UNLABELLED, KM_OBJECT_FOREIGN, KM_OBJECT_VERSION } kind;
    uint8_t cluster_id[KM_ID_BYTES], version_id[KM_ID_BYTES], fingerprint[KM_ID_BYTES];
} km_card_object;

// Any thread may call km_inventory_find. The rest, and reading the fields, is for the control thread.
typedef struct {
    pthread_mutex_t lock;
    size_t count;
    km_card_object objects[KM_MAX_CARD_KEYS];
} km_inventory;

KM_RESULT km_inventory_read(km_inventory *inventory, km_card_session *session);
// Labels a new key on the card, and lists it.
KM_RESULT km_inventory_add(km_inventory *inventory, km_card_session *session, const km_card_key *key,
                           km_span cluster_id, km_span version_id, km_span fingerprint);
void km_inventory_remove(km_inventory *inventory, const km_card_uuid *uuid);
bool km_inventory_find(km_inventory *inventory, km_span cluster_id, km_span fingerprint, km_card_uuid *out);
