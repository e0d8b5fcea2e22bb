#include "client/kmsctl/data/field_options.h"

#include "client/kmsctl/data/data_verb.h"

static bool has_jsonl_option(const km_cli *cli) {
    return km_cli_given(cli, "field") || km_cli_given(cli, "aad-field") || km_cli_given(cli, "context-field");
}

static bool has_csv_option(const km_cli *cli) {
    return km_cli_given(cli, "column") || km_cli_given(cli, "aad-column") || km_cli_given(cli, "context-column") ||
           km_cli_given(cli, "delimiter") || km_cli_given(cli, "skip-lines") || km_cli_given(cli, "no-header");
}

bool km_field_options_given(const km_cli *cli) {
    return has_jsonl_option(cli) || has_csv_option(cli) || km_cli_given(cli, "allow-missing") ||
           km_cli_given(cli, "values") || km_cli_given(cli, "in") || km_cli_given(cli, "out");
}

static KM_RESULT check_combination(km_cli *cli) {
    if (!km_cli_given(cli, "field") && !km_cli_given(cli, "column"))
        return km_cli_misuse(cli, "these options need --field for JSON Lines, or --column for CSV");
    if (has_jsonl_option(cli) && has_csv_option(cli))
        return km_cli_misuse(cli, "the options for a field of JSON Lines do not go with those for a column of CSV");
    if (km_cli_given(cli, "batch") || km_cli_given(cli, "raw") || km_options_switch(cli->options, "json"))
        return km_cli_misuse(cli, "--field and --column go with none of --batch, --raw and --json");
    return KM_SUCCESS;
}

static KM_RESULT read_names(km_cli *cli, bool is_csv, km_field_plan *plan) {
    const char *const *fields =
        is_csv ? km_options_list(cli->options, "column") : km_options_list(cli->options, "field");
    const char *aad = is_csv ? km_options_text(cli->options, "aad-column") : km_options_text(cli->options, "aad-field");
    const char *context =
        is_csv ? km_options_text(cli->options, "context-column") : km_options_text(cli->options, "context-field");
    if (aad && km_cli_given(cli, "aad-file"))
        return km_cli_misuse(cli, "take the associated data from the record or from --aad-file, not both");
    if (context && (km_cli_given(cli, "context") || km_cli_given(cli, "context-file")))
        return km_cli_misuse(cli, "take the context from the record or from an option, not both");

    const char **names = KM_ARENA_NEW(&cli->arena, const char *, KM_MAX_RECORD_NAMES);
    size_t count = 0;
    for (; fields[count]; count++) {
        if (count == KM_MAX_FIELDS)
            return km_cli_misuse(cli, "one run takes at most %d fields or columns", KM_MAX_FIELDS);
        names[count] = fields[count];
    }
    plan->field_count = count;
    if (aad) {
        plan->aad_index = count;
        names[count++] = aad;
    }
    if (context) {
        plan->context_index = count;
        names[count++] = context;
    }
    bool has_empty_name = plan->field_count == 0;
    for (size_t i = 0; i < count; i++)
        has_empty_name = has_empty_name || !*names[i];
    if (has_empty_name)
        return km_cli_misuse(cli, "the name of a field or column is empty");
    plan->reader.names = names;
    plan->reader.name_count = count;
    return KM_SUCCESS;
}

static KM_RESULT read_delimiter(km_cli *cli, uint8_t *out) {
    const char *text = km_options_text(cli->options, "delimiter");
    if (!text)
        return KM_SUCCESS;
    if (strcmp(text, "tab") == 0 || strcmp(text, "\\t") == 0)
        text = "\t";
    if (strlen(text) != 1 || (uint8_t)*text > 0x7F || strchr("\"\r\n", *text))
        return km_cli_misuse(cli, "--delimiter takes 'tab', or one ASCII character that is no quote or line end");
    *out = (uint8_t)*text;
    return KM_SUCCESS;
}

km_status km_field_options_read(km_cli *cli, km_op op, km_field_plan *out) {
    KM_TRY(check_combination(cli));
    bool is_csv = km_cli_given(cli, "column"), allows_missing = km_cli_given(cli, "allow-missing");
    km_field_plan plan = {.reader = {.format = is_csv ? &km_csv_format : &km_jsonl_format,
                                     .skip_lines = (size_t)km_options_number(cli->options, "skip-lines"),
                                     .has_no_header = km_cli_given(cli, "no-header"),
                                     .allows_short_rows = allows_missing},
                          .allows_missing = allows_missing,
                          .common.op = op};
    KM_TRY(read_names(cli, is_csv, &plan));
    KM_TRY(read_delimiter(cli, &plan.reader.delimiter));

    size_t form = KM_VALUES_TEXT;
    if (km_cli_given(cli, "values"))
        KM_TRY(km_cli_choice(cli, "values", (const char *const[]){"text", "json", "base64", NULL}, &form));
    plan.form = (km_values_form)form;
    if (is_csv && plan.form == KM_VALUES_JSON)
        return km_cli_misuse(cli, "--values json goes with --field: a cell of CSV is always text");
    if (op == KM_OP_DECRYPT && km_cli_given(cli, "key-version"))
        return km_cli_misuse(cli, "--key-version goes with --raw: the text form names its own version");
    KM_TRY(km_data_request_from_options(cli, &plan.common));
    *out = plan;
    return KM_SUCCESS;
}
