#include "coordinator/fronts/kmip/operations.h"

km_status km_kmip_get(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_locate(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_check(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}
