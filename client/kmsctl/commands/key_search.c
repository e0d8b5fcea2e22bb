// kmsctl key search.
#include "client/kmsctl/cli/attribute_words.h"
#include "client/kmsctl/cli/output.h"
#include "common/objects/attribute_filter.h"

static const km_option search_options[] = {
    {"attribute", KM_OPTION_REPEATED, "NAME=VALUE",
     .help = "Only keys with this attribute. Two dates for one NAME make a range."},
    {"state", KM_OPTION_TEXT, "pre-active|active|deactivated|compromised", .help = "Only objects in this state."},
    {"objects", KM_OPTION_SWITCH, .help = "Only objects."},
    {"prefix", KM_OPTION_TEXT, "TEXT", .help = "Only names that begin so."},
    {"limit", KM_OPTION_NUMBER, "N", "10000", .help = "Print at most so many.", .min = 1, .max = KM_MAX_SEARCH_RESULTS},
    {"offset", KM_OPTION_NUMBER, "N", .help = "Skip so many first.", .max = UINT32_MAX},
    {0},
};

static KM_RESULT read_filter(km_cli *cli, Pb__SearchKeysRequest *request) {
    const char **words;
    km_cli_strings(cli, "attribute", &words, &request->n_attributes);
    request->attributes = KM_ARENA_NEW(&cli->arena, Pb__Attribute *, request->n_attributes);
    for (size_t i = 0; i < request->n_attributes; i++)
        KM_TRY(km_attribute_from_word(cli, words[i], &request->attributes[i]));

    // In the order of ObjectState.
    static const char *const states[] = {"pre-active", "active", "deactivated", "compromised", NULL};
    size_t place = 0;
    KM_TRY(km_cli_choice(cli, "state", states, &place));
    if (km_cli_given(cli, "state"))
        request->object_state = (Pb__ObjectState)(PB__OBJECT_STATE__OBJECT_STATE_PRE_ACTIVE + place);
    request->objects_only = km_cli_given(cli, "objects");
    request->prefix = km_cli_text(cli, "prefix");
    return KM_SUCCESS;
}

static KM_RESULT search(km_cli *cli) {
    Pb__SearchKeysRequest request = PB__SEARCH_KEYS_REQUEST__INIT;
    KM_TRY(read_filter(cli, &request));
    request.limit = (uint32_t)km_options_number(cli->options, "limit");
    request.offset = (uint32_t)km_options_number(cli->options, "offset");
    Pb__SearchKeysResponse *response;
    KM_TRY(km_cli_call(cli, KM_METHOD_SEARCH_KEYS, &request, &response));
    if (km_cli_json(cli, response))
        return KM_SUCCESS;

    KM_AUTO(km_table) table = {0};
    for (size_t i = 0; i < response->n_keys; i++)
        km_table_row(&table, response->keys[i]);
    km_table_print(&table);
    if (response->more)
        km_cli_say("More keys match; go on with --offset %zu.", request.offset + response->n_keys);
    return KM_SUCCESS;
}

const km_command km_key_search_commands[] = {
    {.name = "key search",
     .summary = "Print the names of the keys that have some attributes, newest first.",
     .example = "kmsctl key search --attribute Name=orders --state active",
     .traits = KM_CLI_RPC,
     .options = search_options,
     .run = search},
    {0},
};
