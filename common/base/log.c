#include "common/base/log.h"

#include <errno.h>
#include <stdio.h>

#include "common/base/buffer.h"
#include "common/base/clock.h"
#include "common/base/log_queue.h"
#include "common/base/utf8.h"

enum { MAX_VALUE_BYTES = 2048 };

static const char *const level_names[] = {"debug", "info", "warning", "error"};
_Atomic km_log_level km_log_threshold = KM_LOG_INFO;
static const char *_Atomic program_name;

km_status km_log_start(const char *program, const char *level) {
    tzset(); // Otherwise the first line would read the time zone's file, which a sandbox forbids by then.
    for (size_t i = 0; i < KM_COUNT(level_names); i++) {
        if (km_span_is(km_span_of(level), level_names[i])) {
            km_log_threshold = (km_log_level)i;
            program_name = program;
            return KM_SUCCESS;
        }
    }
    return km_fail(KM_INVALID, "'%.*s' is not a log level; choose debug, info, warning or error",
                   KM_SHOW(km_span_of(level)));
}

// A JSON string that is also safe on a terminal: every control character is escaped.
static void append_quoted(km_buffer *line, const char *value) {
    km_span rest = km_span_of(value);
    km_buffer_append_byte(line, '"');
    for (size_t end = line->len + MAX_VALUE_BYTES; rest.len > 0 && line->len < end;) {
        const uint8_t *c = rest.data;
        uint32_t code_point = 0;
        size_t len = km_utf8_decode(rest, &code_point);
        if (len == 0)
            km_buffer_append_text(line, "\\ufffd");
        else if (c[0] == '"' || c[0] == '\\')
            km_buffer_printf(line, "\\%c", c[0]);
        else if (km_is_control_character(code_point))
            km_buffer_printf(line, "\\u%04x", code_point);
        else
            km_buffer_append(line, (km_span){c, len});
        rest = km_span_from(rest, KM_MAX(len, 1));
    }
    km_buffer_append_text(line, rest.len > 0 ? "...\"" : "\"");
}

static void append_field(km_buffer *line, const char *name, const char *value) {
    km_buffer_append_byte(line, ',');
    append_quoted(line, name);
    km_buffer_append_byte(line, ':');
    append_quoted(line, value);
}

static void append_time(km_buffer *line) {
    struct timespec now = km_timespec(km_unix_us());
    struct tm parts;
    char text[32] = "";
    if (gmtime_r(&now.tv_sec, &parts))
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
    km_buffer_printf(line, "\"time\":\"%s.%03ldZ\"", text, now.tv_nsec / 1000000);
}

void km_log_line(km_log_level level, const char *const *words) {
    if (level < km_log_threshold)
        return;
    int callers_errno = errno;

    KM_AUTO(km_buffer) line = {0};
    km_buffer_append_byte(&line, '{');
    append_time(&line);
    append_field(&line, "level", level_names[level]);
    if (program_name)
        append_field(&line, "program", program_name);
    append_field(&line, "message", words[0]);
    // A NULL value cannot be told from the end of the list, so it ends the line.
    for (words++; words[0] && words[1]; words += 2)
        append_field(&line, words[0], words[1]);
    km_buffer_append_text(&line, "}\n");

    km_log_queue_add(km_buffer_span(&line));
    errno = callers_errno;
}

const char *km_log_number(char *room, long long value) {
    snprintf(room, 24, "%lld", value);
    return room;
}
