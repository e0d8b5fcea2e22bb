// The backend for a Cryptech Alpha. docs/cryptech.md describes it.
#pragma once

#include "worker/backends/backend.h"

extern const km_backend km_cryptech_backend;
