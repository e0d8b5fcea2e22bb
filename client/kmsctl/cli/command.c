#include "client/kmsctl/cli/command.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "common/base/utf8.h"

const char *km_cli_operand(const km_cli *cli, size_t index) {
    const char *const *operands = km_options_operands(cli->options);
    for (size_t i = 0; i < index; i++)
        if (!operands[i])
            return NULL;
    return operands[index];
}

bool km_cli_given(const km_cli *cli, const char *option) {
    for (const km_option *own = cli->own_options; own && own->name; own++)
        if (strcmp(own->name, option) == 0)
            return km_options_given(cli->options, option) &&
                   (own->kind != KM_OPTION_SWITCH || km_options_switch(cli->options, option));
    return false;
}

km_status km_cli_choice(km_cli *cli, const char *option, const char *const *choices, size_t *out) {
    const char *value = km_options_text(cli->options, option);
    KM_AUTO(km_buffer) names = {0};
    for (size_t i = 0; choices[i]; i++) {
        if (!value || strcasecmp(value, choices[i]) == 0) {
            *out = i;
            return KM_SUCCESS;
        }
        if (i > 0)
            km_buffer_append_text(&names, choices[i + 1] ? ", " : " or ");
        km_buffer_append_text(&names, choices[i]);
    }
    return km_cli_misuse(cli, "--%s takes %s", option, km_buffer_text(&names));
}

const char *km_cli_text(const km_cli *cli, const char *option) {
    return km_options_text(cli->options, option) ?: "";
}

void km_cli_strings(const km_cli *cli, const char *option, const char ***out, size_t *count) {
    const char *const *words = km_options_list(cli->options, option);
    size_t length = 0;
    while (words[length])
        length++;
    *out = (const char **)words;
    *count = length;
}

uint64_t km_cli_seconds(const km_cli *cli, const char *option) {
    uint64_t ms = (uint64_t)km_options_number(cli->options, option);
    return (ms + 999) / 1000;
}

km_status km_cli_call(km_cli *cli, km_method_id method, const void *request, void *response) {
    KM_TRY(km_cli_connect(cli));
    return km_rpc(cli->client, method, request, &cli->arena, response);
}

km_status km_cli_confirm(km_cli *cli, const char *format, ...) {
    if (km_options_switch(cli->options, "yes"))
        return KM_SUCCESS;
    char warning[200], answer[16] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning, sizeof warning, format, arguments);
    va_end(arguments);
    km_utf8_make_printable(warning);

    if (!isatty(STDIN_FILENO))
        return km_cli_misuse(cli, "%s There is no terminal to ask on: add --yes.", warning);
    fprintf(stderr, "%s Go on? [y/N] ", warning);
    km_span word = km_span_trim(km_span_of(fgets(answer, sizeof answer, stdin)));
    if (km_span_is(word, "y") || km_span_is(word, "Y") || km_span_is(word, "yes"))
        return KM_SUCCESS;
    return km_fail(KM_CANCELLED, "nothing was changed");
}
