#include "client/kmsctl/cli/in_out.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "client/kmsctl/cli/output.h"

// For a file that replaces its own input. Replacing only a link to it would leave the plaintext where it was.
static KM_RESULT follow_link_to_input(km_cli *cli, const km_input *input, const char **path) {
    struct stat in, out;
    if (fstat(input->fd, &in) != 0 || stat(*path, &out) != 0 || in.st_dev != out.st_dev || in.st_ino != out.st_ino)
        return KM_SUCCESS;
    char real[PATH_MAX];
    if (!realpath(*path, real))
        return km_fail(KM_PRECONDITION, "cannot find where %.160s leads: %m", *path);
    if (out.st_nlink > 1)
        km_cli_say("%s has other hard links, which keep the old content.", *path);
    *path = km_arena_text(&cli->arena, km_span_of(real));
    return KM_SUCCESS;
}

km_status km_cli_open_in_and_out(km_cli *cli, km_input *input, km_output *output) {
    const char *path = km_options_text(cli->options, "out");
    bool replace = km_output_exists(path);
    KM_TRY(km_input_open(km_options_text(cli->options, "in"), input));
    if (replace) {
        KM_TRY(follow_link_to_input(cli, input, &path));
        KM_TRY(km_cli_confirm(cli, "This replaces %s.", path));
    }
    return km_output_open(path, replace, output);
}
