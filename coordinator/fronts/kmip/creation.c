#include "coordinator/fronts/kmip/operations.h"

km_status km_kmip_create(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_create_key_pair(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_register(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_rekey(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}
