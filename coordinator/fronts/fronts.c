#include "coordinator/fronts/fronts.h"

extern const km_front km_nng_front, km_grpc_front, km_http_front, km_kmip_front, km_metrics_front;

const km_front *const km_fronts[KM_MAX_FRONTS] = {
    &km_nng_front, &km_grpc_front, &km_http_front, &km_kmip_front, &km_metrics_front,
};
