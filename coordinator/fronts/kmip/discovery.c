#include "coordinator/fronts/kmip/operations.h"

km_status km_kmip_discover_versions(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_query(km_kmip_exchange *exchange) {
(void)exchange;
return km_fail(KM_INTERNAL, "NOT BUILT YET");
}
