#include "client/kmsctl/audit/cursor_file.h"

#include <errno.h>
#include <unistd.h>

#include "common/formats/json.h"
#include "common/system/file.h"

enum { VERSION = 1, MAX_BYTES = 4096 };

km_status km_cursor_file_read(const char *path, uint64_t *cursor) {
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return KM_SUCCESS;
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_file_read_text(path, MAX_BYTES, &text));

    KM_AUTO(km_arena) arena = {0};
    const km_json *object = NULL;
    int64_t version = 0, number = 0;
    if (km_json_parse(km_buffer_span(&text), "cursor", &arena, &object).code != KM_OK ||
        !km_json_to_i64(km_json_get(object, "version"), &version) || version != VERSION ||
        !km_json_to_i64(km_json_get(object, "cursor"), &number) || number < 0)
        return km_fail(KM_INVALID, "%.120s is not a cursor file of version %d; name a file that does not exist yet",
                       path, VERSION);
    *cursor = (uint64_t)number;
    return KM_SUCCESS;
}

km_status km_cursor_file_write(const char *path, uint64_t cursor) {
    KM_AUTO(km_buffer) text = {0};
    km_buffer_printf(&text, "{\"version\":%d,\"cursor\":%llu}\n", VERSION, (unsigned long long)cursor);
    return km_file_write(path, km_buffer_span(&text), 0600, true);
}
