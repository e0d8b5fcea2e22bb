#include "client/kmsctl/cli/moment_option.h"

#include "common/base/clock.h"
#include "common/formats/moment.h"

km_status km_cli_moment(km_cli *cli, const char *option, int64_t *out_us) {
    const char *text = km_options_text(cli->options, option);
    if (!text)
        return KM_SUCCESS;
    km_status status = km_moment_parse(km_span_of(text), km_unix_us(), out_us);
    return status.code == KM_OK ? status : km_cli_misuse(cli, "--%s: %s", option, status.message);
}
