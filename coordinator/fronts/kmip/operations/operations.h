// The operations that the KMIP front serves. Each is the first step of a batch item; see exchange.h.
#pragma once

#include "coordinator/fronts/kmip/exchange/exchange.h"

// discovery.c
KM_RESULT km_kmip_discover_versions(km_kmip_exchange *exchange);
KM_RESULT km_kmip_query(km_kmip_exchange *exchange);

// creation.c
KM_RESULT km_kmip_create(km_kmip_exchange *exchange);
KM_RESULT km_kmip_create_key_pair(km_kmip_exchange *exchange);
KM_RESULT km_kmip_register(km_kmip_exchange *exchange);

// rekey.c
KM_RESULT km_kmip_rekey(km_kmip_exchange *exchange);

// locate.c
KM_RESULT km_kmip_locate(km_kmip_exchange *exchange);

// retrieval.c
KM_RESULT km_kmip_get(km_kmip_exchange *exchange);
KM_RESULT km_kmip_check(km_kmip_exchange *exchange);
KM_RESULT km_kmip_get_attributes(km_kmip_exchange *exchange);
KM_RESULT km_kmip_get_attribute_list(km_kmip_exchange *exchange);

// attribute_operations.c
KM_RESULT km_kmip_add_attribute(km_kmip_exchange *exchange);
KM_RESULT km_kmip_modify_attribute(km_kmip_exchange *exchange);
KM_RESULT km_kmip_set_attribute(km_kmip_exchange *exchange);
KM_RESULT km_kmip_adjust_attribute(km_kmip_exchange *exchange);
KM_RESULT km_kmip_delete_attribute(km_kmip_exchange *exchange);

// life_cycle.c
KM_RESULT km_kmip_activate(km_kmip_exchange *exchange);
KM_RESULT km_kmip_revoke(km_kmip_exchange *exchange);
KM_RESULT km_kmip_destroy(km_kmip_exchange *exchange);

// cryptography.c
KM_RESULT km_kmip_encrypt(km_kmip_exchange *exchange);
KM_RESULT km_kmip_decrypt(km_kmip_exchange *exchange);
KM_RESULT km_kmip_sign(km_kmip_exchange *exchange);
KM_RESULT km_kmip_signature_verify(km_kmip_exchange *exchange);
KM_RESULT km_kmip_mac(km_kmip_exchange *exchange);
KM_RESULT km_kmip_mac_verify(km_kmip_exchange *exchange);
KM_RESULT km_kmip_hash(km_kmip_exchange *exchange);
KM_RESULT km_kmip_rng_retrieve(km_kmip_exchange *exchange);
