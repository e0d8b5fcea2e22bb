// The first step of the operations that start from an object's description.
#pragma once

#include "coordinator/fronts/kmip/exchange/exchange.h"

// Takes the payload's object, then runs `next` with a DescribeObjectResponse.
KM_RESULT km_kmip_describe(km_kmip_exchange *exchange, km_sequence_step *next);
