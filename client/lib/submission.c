#include "client/lib/submission.h"

#include <sys/random.h>

km_status km_idempotency_id_draw(uint8_t out[KM_ID_BYTES]) {
    if (getrandom(out, KM_ID_BYTES, 0) != KM_ID_BYTES)
        return km_fail(KM_INTERNAL, "the kernel gave no random bytes: %m");
    return KM_SUCCESS;
}
