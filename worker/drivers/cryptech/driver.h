// The calls of the Cryptech Alpha's raw RPC. Each blocks until the reply or its timeout. One thread uses a client at a
// time. Spans that a call gives back live until the client's next call.
//
// The card has 10 logins and 256 key handles, and never frees the handles of a client that is gone: close each one.
#pragma once

#include "worker/drivers/cryptech/line.h"
#include "worker/drivers/cryptech/protocol.h"

typedef struct km_card_client km_card_client;

// An open key.
typedef struct {
    uint32_t handle;
    km_card_uuid uuid;
} km_card_key;

typedef struct {
    uint32_t type;
    km_span value;
} km_card_attribute;

// A key on its way between cards: under a fresh AES key, and that key under the receiver's RSA key.
typedef struct {
    km_span pkcs8, kek;
} km_card_export;

// A search among the keys that this client can see. Set the first four, zero the rest, and call km_card_match until
// `done`.
typedef struct {
    uint32_t mask, flags;        // The flags that are compared, and their values.
    km_card_attribute attribute; // Compared if it has a value.
    uint32_t page_size;          // From 1 to KM_CARD_MAX_REPLY_ITEMS.
    uint32_t state;
    km_card_uuid previous;
    bool done;
} km_card_search;

// See km_card_port_open for `number`, which is not 0. Logins and new keys get more time than `timeout_ms`.
// Once a reply was lost or made no sense, the client is broken and fails every call.
KM_RESULT km_card_client_open(km_card_line *line, uint32_t number, int64_t timeout_ms, km_card_client **out);
// Logs out, if it is logged in and not broken.
void km_card_client_free(km_card_client **client);

KM_RESULT km_card_get_version(km_card_client *client, uint32_t *out);
KM_RESULT km_card_get_random(km_card_client *client, size_t len, km_span *out);
// As user 1. A wrong PIN is KM_UNAUTHENTICATED.
KM_RESULT km_card_login(km_card_client *client, km_span pin);
KM_RESULT km_card_check_login(km_card_client *client);
KM_RESULT km_card_logout(km_card_client *client);

// These five take a handle, which km_card_close or km_card_delete gives back. `der` is PKCS#8 or SubjectPublicKeyInfo.
KM_RESULT km_card_generate_rsa(km_card_client *client, uint32_t bits, uint32_t flags, km_card_key *out);
KM_RESULT km_card_generate_ec(km_card_client *client, uint32_t curve, uint32_t flags, km_card_key *out);
KM_RESULT km_card_load(km_card_client *client, km_span der, uint32_t flags, km_card_key *out);
KM_RESULT km_card_open(km_card_client *client, const km_card_uuid *uuid, km_card_key *out);
KM_RESULT km_card_import(km_card_client *client, uint32_t transport_handle, const km_card_export *wrapped,
                         uint32_t flags, km_card_key *out);
KM_RESULT km_card_close(km_card_client *client, uint32_t handle);
KM_RESULT km_card_delete(km_card_client *client, uint32_t handle);

KM_RESULT km_card_get_public_key(km_card_client *client, uint32_t handle, km_span *der);
// `input` is a DigestInfo for RSA. For ECDSA it is a digest no longer than the curve, and a signature is r, then s.
KM_RESULT km_card_sign(km_card_client *client, uint32_t handle, km_span input, km_span *signature);
KM_RESULT km_card_verify(km_card_client *client, uint32_t handle, km_span input, km_span signature, bool *valid);
KM_RESULT km_card_export_key(km_card_client *client, uint32_t handle, uint32_t transport_handle, km_card_export *out);

KM_RESULT km_card_set_attributes(km_card_client *client, uint32_t handle, const km_card_attribute *attributes,
                                 size_t count);
// Fills in the value of each type, 256 bytes in all at most. KM_NOT_FOUND if any is absent.
KM_RESULT km_card_get_attributes(km_card_client *client, uint32_t handle, km_card_attribute *attributes, size_t count);
// Gives the next page. `uuids` has room for search->page_size. Without a login, the card finds nothing.
KM_RESULT km_card_match(km_card_client *client, km_card_search *search, km_card_uuid *uuids, size_t *count);
