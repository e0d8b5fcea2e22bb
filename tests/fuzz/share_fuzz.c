// Whatever parses as a share is within the bounds that libgfshare needs, and parses the same when written again.
#include "client/kmsctl/offline/root_keys/share.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    km_share share = {0}, again = {0};
    if (km_share_parse((km_span){data, size}, &share).code != KM_OK)
        return 0;
    if (share.number < 1 || share.number > share.split.count || share.split.count > KM_MAX_SHARES ||
        share.split.threshold < KM_MIN_SHARE_THRESHOLD || share.split.threshold > share.split.count)
        km_panic("a share has impossible numbers");
    KM_AUTO(km_buffer) line = {0};
    if (km_share_format(&share, &line).code != KM_OK || km_share_parse(km_buffer_span(&line), &again).code != KM_OK ||
        !km_split_equal(&share.split, &again.split) || share.number != again.number ||
        memcmp(share.value, again.value, sizeof share.value) != 0)
        km_panic("a share changed when it was written and read");
    return 0;
}
