#include "common/base/search.h"

bool km_span_take_until(km_span *in, const char *mark, km_span *before) {
    const uint8_t *found = in->len > 0 ? memmem(in->data, in->len, mark, strlen(mark)) : NULL;
    if (!found)
        return false;
    *before = (km_span){in->data, (size_t)(found - in->data)};
    *in = km_span_from(*in, before->len + strlen(mark));
    return true;
}

bool km_span_contains(km_span text, const char *mark) {
    km_span before;
    return km_span_take_until(&text, mark, &before);
}
