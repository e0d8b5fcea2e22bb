#include "coordinator/fronts/kmip/operations.h"

km_status km_kmip_activate(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_revoke(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_destroy(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}
