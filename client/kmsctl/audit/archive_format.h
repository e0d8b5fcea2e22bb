// The lines of an archive of audit records, which docs/formats/audit-archive.md describes. Nothing here checks a MAC.
#pragma once

#include "common/formats/audit_head.h"

enum { KM_AUDIT_ARCHIVE_MAX_LINE_BYTES = 64 << 10 };

// Each appends a line. `previous` is the head before the first record.
void km_audit_archive_put_header(const km_audit_head *previous, km_buffer *out);
void km_audit_archive_put_record(const Pb__AuditRecord *record, km_buffer *out);
void km_audit_archive_put_end(const km_audit_head *last, km_buffer *out);

// Start with {0}.
typedef struct {
    km_audit_head previous, last; // Before its first record, and after the last one that was read.
    bool begun, ended;
} km_audit_archive_parser;

// Takes the next line, without its newline. *record is set if the line is one, and lives in the arena.
KM_RESULT km_audit_archive_parse_line(km_audit_archive_parser *parser, km_span line, km_arena *arena,
                                      Pb__AuditRecord **record);
// After the last line.
KM_RESULT km_audit_archive_parse_end(const km_audit_archive_parser *parser);
