#include "client/kmsctl/migrate/access/notes.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/base/utf8.h"

enum { MAX_DETAIL_BYTES = 1024 };

static const char *printable(km_arena *arena, const char *text) {
    char *copy = km_arena_text(arena, km_span_of(text));
    km_utf8_make_printable(copy);
    return copy;
}

void km_notes_add(km_notes *notes, const char *subject, const char *format, ...) {
    char detail[MAX_DETAIL_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);

    km_access_note *note = KM_ARENA_NEW(notes->arena, km_access_note, 1);
    *note = (km_access_note){.subject = printable(notes->arena, subject), .detail = printable(notes->arena, detail)};
    *(notes->last ? &notes->last->next : &notes->first) = note;
    notes->last = note;
    notes->count++;
}
