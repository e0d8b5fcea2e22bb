// A filter's input and output as UTF-8. If the input begins with UTF-16's byte-order mark, the output is UTF-16 too.
#pragma once

#include <iconv.h>

#include "client/kmsctl/cli/stream.h"

// Start with {0}, and open `input` and `output`.
typedef struct {
    km_input input;
    km_output output;
    km_buffer text; // What has been read. The caller consumes it.
    bool at_end;

    km_buffer bytes; // Read, and not yet turned into text.
    bool knows_encoding, is_utf16;
    iconv_t decoder, encoder;
} km_text_stream;

// Waits for input, and adds what there is to stream->text. At the end of the input it sets stream->at_end.
KM_RESULT km_text_stream_read(km_text_stream *stream);
// The text must end between characters.
KM_RESULT km_text_stream_write(km_text_stream *stream, km_span text);
void km_text_stream_free(km_text_stream *stream);
