#include "coordinator/fronts/kmip/exchange.h"

km_status km_kmip_succeed(km_kmip_exchange *exchange) {
    (void)exchange;
    return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_kmip_refuse(km_kmip_exchange *exchange, uint32_t reason_in_1, uint32_t reason_in_2, km_status status) {
    exchange->reason = exchange->version < KM_KMIP_2_0 ? reason_in_1 : reason_in_2;
    return status;
}

km_status km_kmip_take_object(km_kmip_exchange *exchange) {
    (void)exchange;
    return km_fail(KM_INTERNAL, "NOT BUILT YET");
}
