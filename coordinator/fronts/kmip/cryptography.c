#include "coordinator/fronts/kmip/operations.h"

km_status km_kmip_encrypt(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_decrypt(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_sign(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_signature_verify(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_mac(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_mac_verify(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_hash(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_rng_retrieve(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}
