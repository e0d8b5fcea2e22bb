#include "common/checks/key_check.h"

km_status km_label_check(const char *name, const char *value) {
    size_t len = strlen(name);
    if (len == 0 || len > KM_MAX_LABEL_NAME_BYTES ||
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./") != len)
        return km_fail(KM_INVALID, "a label's name has 1 to %d letters, digits, '_', '-', '.' and '/'",
                       KM_MAX_LABEL_NAME_BYTES);
    if (strlen(value) > KM_MAX_LABEL_VALUE_BYTES)
        return km_fail(KM_INVALID, "the value of the label '%s' is over %d bytes", name, KM_MAX_LABEL_VALUE_BYTES);
    return KM_SUCCESS;
}
