#include "common/net/http/http_parser.h"
#include "tests/support/unit.h"

enum { MAX_BODY_BYTES = 16 };

// Feeds the text in pieces of this size, until there is a request or a refusal.
static km_http_progress feed(km_http_parser *parser, km_span *text, size_t piece_bytes) {
    km_http_progress progress = {0};
    while (text->len > 0 && !progress.request && !progress.refusal) {
        km_span piece = {text->data, KM_MIN(text->len, piece_bytes)};
        size_t offered = piece.len;
        progress = km_http_parser_feed(parser, &piece);
        *text = km_span_from(*text, offered - piece.len);
    }
    return progress;
}

static const km_http_request *next_request(km_http_parser *parser, km_span *text, size_t piece_bytes) {
    km_http_parser_reset(parser);
    const km_http_request *request = feed(parser, text, piece_bytes).request;
    if (!request)
        FAIL("no request in pieces of %zu bytes", piece_bytes);
    return request;
}

static unsigned refusal_of(const char *text) {
    KM_AUTO_PTR(km_http_parser) parser = km_http_parser_new(MAX_BODY_BYTES);
    km_span rest = km_span_of(text);
    return feed(parser, &rest, SIZE_MAX).refusal;
}

TEST(pipelined_requests_parse_however_they_are_cut) {
    for (size_t piece = 1; piece < 400; piece++) {
        KM_AUTO_PTR(km_http_parser) parser = km_http_parser_new(MAX_BODY_BYTES);
        km_span text = km_span_of("POST /a%2Db?x=1&list=true HTTP/1.1\r\nEmpty:\r\nx-vault-TOKEN:  t 1 \r\n"
                                  "Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 5\r\n\r\nLIST "
                                  "\r\nLIST http://host/keys/ HTTP/1.1\r\n\r\n"
                                  "LOCK / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
                                  "2\r\nab\r\n1\r\nc\r\n0\r\nX-Vault-Token: late\r\n\r\n"
                                  "GET / HTTP/1.0\r\n\r\n");
        const km_http_request *request = next_request(parser, &text, piece);
        assert_true(km_span_is(request->method, "POST") && km_span_is(request->path, "/a-b") && request->keep_alive);
        assert_true(km_span_is(km_http_query(request, "list"), "true") && km_span_is(request->body, "LIST "));
        assert_true(km_span_is(km_http_header(request, "X-Vault-Token"), "t 1"));
        assert_int_equal(km_http_header(request, "Empty").len, 0);

        request = next_request(parser, &text, piece);
        assert_true(km_span_is(request->method, "LIST") && km_span_is(request->path, "/keys/"));
        assert_int_equal(km_http_header(request, "X-Vault-Token").len, 0);

        request = next_request(parser, &text, piece);
        assert_true(km_span_is(request->method, "LOCK") && km_span_is(request->body, "abc"));
        assert_int_equal(km_http_header(request, "X-Vault-Token").len, 0);

        request = next_request(parser, &text, piece);
        assert_true(request->is_http_1_0 && !request->keep_alive && text.len == 0);
    }
}

TEST(a_client_that_waits_is_told_once_to_continue) {
    KM_AUTO_PTR(km_http_parser) parser = km_http_parser_new(MAX_BODY_BYTES);
    km_span head = km_span_of("PUT / HTTP/1.1\r\nExpect: 100-Continue\r\nContent-Length: 2\r\n\r\n");
    km_span some = km_span_of("a");
    assert_true(km_http_parser_feed(parser, &head).send_continue);
    assert_false(km_http_parser_feed(parser, &some).send_continue);
}

TEST(each_mistake_has_its_status) {
    assert_int_equal(refusal_of("LINK / HTTP/1.1\r\n\r\n"), 405);
    assert_int_equal(refusal_of("LISTEN / HTTP/1.1\r\n\r\n"), 400);
    assert_int_equal(refusal_of("GET /%4 HTTP/1.1\r\n\r\n"), 400);
    assert_int_equal(refusal_of("GET / HTTP/2.0\r\n\r\n"), 505);
    assert_int_equal(refusal_of("\x16\x03\x01 a TLS hello"), 400);
    assert_int_equal(refusal_of("PUT / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab"), 400);
    assert_int_equal(refusal_of("PUT / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"), 400);
    assert_int_equal(refusal_of("PUT / HTTP/1.1\r\nContent-Length: 17\r\n\r\n"), 413);
    assert_int_equal(refusal_of("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n11\r\n12345678901234567"), 413);
}

TEST(the_head_has_limits) {
    KM_AUTO(km_buffer) text = {0};
    km_buffer_append_text(&text, "GET / HTTP/1.1\r\n");
    for (int i = 0; i < KM_HTTP_MAX_HEADERS; i++)
        km_buffer_append_text(&text, "A: b\r\n");
    assert_int_equal(refusal_of(km_buffer_text(&text)), 0);
    km_buffer_append_text(&text, "A: b\r\n");
    assert_int_equal(refusal_of(km_buffer_text(&text)), 431);
    km_buffer_truncate(&text, strlen("GET /"));
    km_buffer_printf(&text, "%0*d", KM_HTTP_MAX_HEAD_BYTES, 0);
    assert_int_equal(refusal_of(km_buffer_text(&text)), 431);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pipelined_requests_parse_however_they_are_cut),
        cmocka_unit_test(a_client_that_waits_is_told_once_to_continue),
        cmocka_unit_test(each_mistake_has_its_status),
        cmocka_unit_test(the_head_has_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
