#include "client/kmsctl/cli/paging.h"

#include <stdio.h>

#include "client/kmsctl/cli/backoff.h"
#include "common/formats/message.h"
#include "common/formats/message_json.h"

enum { PAGE_SIZE = 1000 };

static void *field_of(void *message, const char *name) {
    return km_field_value(message, km_field_named(message, name));
}

// Prints the page that the request names, and leaves the next one's token in `token`.
static KM_RESULT print_page(km_cli *cli, const km_listing *listing, void *request, km_buffer *token, size_t *printed) {
    KM_AUTO(km_table) table = {0};
    bool first_page = token->len == 0, json = km_cli_wants_json(cli);
    *(const char **)field_of(request, "page_token") = km_buffer_text(token);
    ProtobufCMessage *page;
    KM_TRY(km_backoff_call(cli, listing->method, request, &page));

    const ProtobufCFieldDescriptor *list = &page->descriptor->fields[0];
    void **items = *(void ***)km_field_value(page, list);
    size_t count = *km_field_count(page, list);
    if (first_page && json)
        printf("{\"%s\":[", list->name);
    else if (first_page)
        km_table_add(&table, listing->headings);
    for (size_t i = 0; i < count; i++) {
        if (listing->is_shown && !listing->is_shown(items[i]))
            continue;
        KM_AUTO(km_buffer) text = {0};
        if (json) {
            km_cli_write(km_span_of(*printed > 0 ? "," : ""));
            ++*printed;
            if (listing->to_json)
                listing->to_json(cli, items[i], &text);
            else
                km_message_to_json(items[i], &text);
            km_cli_write(km_buffer_span(&text));
        } else {
            listing->add_row(cli, &table, items[i]);
        }
    }
    km_table_print(&table);

    km_buffer_truncate(token, 0);
    km_buffer_append_text(token, *(const char **)field_of(page, "next_page_token"));
    return KM_SUCCESS;
}

km_status km_listing_print(km_cli *cli, const km_listing *listing, void *request) {
    KM_AUTO(km_buffer) token = {0};
    size_t printed = 0;
    *(uint32_t *)field_of(request, "page_size") = PAGE_SIZE;
    KM_TRY(km_cli_connect(cli));
    do {
        km_cli page = {.options = cli->options, .own_options = cli->own_options, .client = cli->client};
        km_status status = print_page(&page, listing, request, &token, &printed);
        km_arena_free(&page.arena);
        KM_TRY(status);
    } while (token.len > 0 && !ferror(stdout));
    if (km_cli_wants_json(cli))
        km_cli_write_line(km_span_of("]}"));
    return KM_SUCCESS;
}
