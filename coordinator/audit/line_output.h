// Sends a log's lines to standard output or to syslog. It blocks, and belongs to one thread at a time.
#pragma once

#include "common/base/span.h"
#include "common/options/options.h"

// The version of the lines, which docs/formats/shipped-logs.md describes.
enum { KM_SHIPPED_LINE_VERSION = 1 };

typedef struct km_line_output km_line_output;

extern const km_option km_line_output_options[];

// Call it before any descriptor is opened, since one would take the place of a closed standard output.
KM_RESULT km_line_output_check_options(const km_options *options);
// `destination` is a checked value of --audit-log-to or --usage-log-to. `tag` names the log to syslog. Nothing is
// connected yet, so the reader may start later. It lasts until the process ends.
km_line_output *km_line_output_new(const km_options *options, const char *destination, const char *tag);
// Waits until the reader has room. It fails if the reader is gone, or takes nothing for a few seconds.
KM_RESULT km_line_output_wait(km_line_output *output);
// Waits likewise, and then sends one or more whole lines and takes them off *lines. Each ends with its newline.
// Standard output can block it for good, if another writer takes the room first.
KM_RESULT km_line_output_send(km_line_output *output, km_span *lines);
