// The lines of an archive of audit records. One that is accepted is accepted again once it has been written anew.
#include <stdlib.h>

#include "client/kmsctl/audit/archive_format.h"

static KM_RESULT rewrite(km_span lines, km_buffer *out) {
    km_audit_archive_parser parser = {0};
    while (lines.len > 0) {
        KM_AUTO(km_arena) arena = {0};
        Pb__AuditRecord *record = NULL;
        KM_TRY(km_audit_archive_parse_line(&parser, km_span_split(&lines, '\n'), &arena, &record));
        if (record && out->len == 0)
            km_audit_archive_put_header(&parser.previous, out);
        if (record)
            km_audit_archive_put_record(record, out);
    }
    km_audit_archive_put_end(&parser.last, out);
    return km_audit_archive_parse_end(&parser);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO(km_buffer) once = {0};
    KM_AUTO(km_buffer) twice = {0};
    if (rewrite((km_span){data, size}, &once).code != KM_OK)
        return 0;
    if (rewrite(km_buffer_span(&once), &twice).code != KM_OK ||
        !km_span_equal(km_buffer_span(&once), km_buffer_span(&twice)))
        abort();
    return 0;
}
