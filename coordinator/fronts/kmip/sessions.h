// Logs the KMIP port's clients in, and keeps their tokens. Many clients open a connection for each request, and a login
// is a change to the database, so all connections with the same certificate share one token.
//
// Each front thread has its own km_kmip_sessions, and uses it and its clients only on that thread.
#pragma once

#include <openssl/x509.h>

#include "coordinator/fronts/kmip/exchange/exchange.h"

typedef struct km_kmip_sessions km_kmip_sessions;
// One connection's part.
typedef struct km_kmip_client km_kmip_client;

km_kmip_sessions *km_kmip_sessions_new(km_submitter *submitter) __attribute__((returns_nonnull));
// After the last client was freed and the last call is done.
void km_kmip_sessions_free(km_kmip_sessions **sessions);

// TLS must have verified the certificate against the KMIP port's authorities. It keeps no pointer to it, or to the
// address, and calls nothing yet.
KM_RESULT km_kmip_client_new(km_kmip_sessions *sessions, const X509 *certificate, const char *address,
                             km_kmip_client **out);
// Only while it has no open request. The front frees the sequence's caller itself.
void km_kmip_client_free(km_kmip_client **client);

// A step, as in sequence.h, for the start of each message. It sets the exchange's caller, scope and forbid_export,
// after a login if that is needed, and then runs `next`. The outcome is KM_UNAUTHENTICATED for a certificate that is
// refused, and a retryable code if the login could not be tried. Always pass the same exchange with one client.
KM_RESULT km_kmip_client_authenticate(km_kmip_client *client, km_kmip_exchange *exchange, km_sequence_step *next);

// Call it when an item has failed with KM_UNAUTHENTICATED after that: the token was revoked, as it is by every change
// to its role. If this returns true, the item has changed nothing yet. Then authenticate again and run it from its
// start, but only a few times for each item.
bool km_kmip_client_token_ended(km_kmip_client *client, const km_kmip_exchange *exchange, size_t changes_before_item);
