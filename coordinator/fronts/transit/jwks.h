// /jwks/NAMESPACE/NAME: the public keys of a published key. It shares Transit's port, but is no part of Vault's API.
#pragma once

#include "coordinator/fronts/transit/exchange.h"

#define KM_JWKS_PATH_PREFIX "/jwks/"

// Answers exchange->request, whose path has that prefix. It ignores any token and namespace in the headers.
void km_jwks_serve(km_exchange *exchange);
