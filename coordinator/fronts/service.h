// How gRPC and the Connect protocol both name keymill.v1's methods and carry a token.
#pragma once

#include "common/protocol/method.h"

#define KM_SERVICE_NAME "keymill.v1.KeymillService"
#define KM_SERVICE_PATH "/" KM_SERVICE_NAME "/"

// NULL unless the path is that of a method in km_methods, which Batch and Stream are not.
const km_method *km_service_method(km_span path);
// The token in the value of an Authorization header. Both may be empty. `what` names the header in the error.
KM_RESULT km_service_bearer_token(km_span authorization, const char *what, km_span *token);
