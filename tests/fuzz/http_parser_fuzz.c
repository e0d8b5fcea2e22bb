// The first byte sets the size of the pieces in which the rest arrives.
#include <stdlib.h>

#include "common/net/http/http_parser.h"

enum { MAX_BODY_BYTES = 256 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    KM_AUTO_PTR(km_http_parser) parser = km_http_parser_new(MAX_BODY_BYTES);
    for (km_span rest = km_span_from((km_span){data, size}, 1); rest.len > 0;) {
        km_span piece = {rest.data, KM_MIN(rest.len, (size_t)data[0] + 1)};
        size_t offered = piece.len;
        km_http_progress progress = km_http_parser_feed(parser, &piece);
        if (progress.refusal)
            break;
        if (piece.len >= offered) // It would never get on.
            abort();
        rest = km_span_from(rest, offered - piece.len);
        if (!progress.request)
            continue;
        if (progress.request->body.len > MAX_BODY_BYTES || km_span_is(progress.request->method, "LINK") ||
            km_http_header(progress.request, "X-Vault-Token").len > size ||
            km_http_query(progress.request, "list").len > size)
            abort();
        km_http_parser_reset(parser);
    }
    return 0;
}
