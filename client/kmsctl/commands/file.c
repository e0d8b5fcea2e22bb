// kmsctl file: envelope encryption of files and pipes of any size. Only the data key goes to the cluster.
#include <stdio.h>
#include <unistd.h>

#include "client/kmsctl/cli/in_out.h"
#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/data/data_verb.h"
#include "client/kmsctl/formats/file_format.h"
#include "common/base/clock.h"

enum { BAR_WIDTH = 30, BAR_INTERVAL_US = 200000 };

typedef struct {
    km_input input;
    km_output output;
    km_file_cipher cipher;
    km_request request;
    km_span associated_data; // Goes into the chunks, not the request, so that it works with RSA keys too.
    bool show_progress;
    int64_t start_us, shown_us;
} transfer;

static void show_progress(transfer *run) {
    km_cli line = {0};
    const km_input *input = &run->input;
    run->shown_us = km_now_us();
    fputc('\r', stderr);
    if (input->size > 0) {
        double share = KM_MIN((double)input->done / (double)input->size, 1);
        fprintf(stderr, "[%-*.*s] %3.0f%%  ", BAR_WIDTH, (int)(share * BAR_WIDTH), "##############################",
                share * 100);
    }
    double seconds = (double)(run->shown_us - run->start_us + 1) / KM_US_PER_SECOND;
    fprintf(stderr, "%10s  %10s/s", km_cli_size(&line, input->done),
            km_cli_size(&line, (uint64_t)((double)input->done / seconds)));
    km_arena_free(&line.arena);
}

static void transfer_free(transfer *run) {
    if (run->shown_us) {
        show_progress(run);
        fputc('\n', stderr);
    }
    km_input_free(&run->input);
    km_output_free(&run->output);
    km_file_cipher_free(&run->cipher);
}

static KM_RESULT begin(km_cli *cli, transfer *run) {
    KM_TRY(km_data_request_from_options(cli, &run->request));
    run->associated_data = run->request.associated_data;
    run->request.associated_data = (km_span){0};
    run->show_progress = km_options_given(cli->options, "progress") ? km_options_switch(cli->options, "progress")
                                                                    : isatty(STDERR_FILENO);

    KM_TRY(km_cli_open_in_and_out(cli, &run->input, &run->output));
    return km_cli_connect(cli);
}

static KM_RESULT pump(transfer *run, size_t read_bytes, KM_RESULT (*convert)(km_file_cipher *, km_span, km_span *)) {
    KM_AUTO(km_buffer) chunk = {0};
    run->start_us = km_now_us();
    while (!run->cipher.ended) {
        km_span converted;
        km_buffer_truncate(&chunk, 0);
        KM_TRY(km_input_read(&run->input, read_bytes, &chunk));
        KM_TRY(convert(&run->cipher, km_buffer_span(&chunk), &converted));
        KM_TRY(km_output_write(&run->output, converted));
        if (run->show_progress && km_now_us() - run->shown_us >= BAR_INTERVAL_US)
            show_progress(run);
    }
    return km_output_commit(&run->output);
}

static KM_RESULT encrypt_file(km_cli *cli) {
    KM_AUTO(transfer) run = {.request = {.op = KM_OP_DATA_KEY, .size_bytes = KM_AEAD_KEY_BYTES}};
    KM_TRY(begin(cli, &run));
    if (isatty(run.output.fd))
        return km_cli_misuse(cli, "the output is binary; give --out FILE, or redirect it");
    KM_AUTO(km_reply) reply = {0};
    KM_TRY(km_run(cli->client, &run.request, 1, &reply));

    KM_AUTO(km_buffer) header = {0};
    km_file_header_write(run.request.key, km_secret_span(&reply.output), &header);
    KM_TRY(
        km_file_cipher_start(&run.cipher, km_secret_span(&reply.extra), km_buffer_span(&header), run.associated_data));
    KM_TRY(km_output_write(&run.output, km_buffer_span(&header)));
    return pump(&run, KM_FILE_CHUNK_BYTES, km_file_cipher_seal);
}

static KM_RESULT decrypt_file(km_cli *cli) {
    KM_AUTO(transfer) run = {.request = {.op = KM_OP_DECRYPT}};
    KM_TRY(begin(cli, &run));
    KM_AUTO(km_buffer) bytes = {0};
    size_t rest;
    km_file_header header;
    KM_TRY(km_input_read(&run.input, KM_FILE_PREFIX_BYTES, &bytes));
    KM_TRY(km_file_header_rest(km_buffer_span(&bytes), &rest));
    KM_TRY(km_input_read(&run.input, rest, &bytes));
    KM_TRY(km_file_header_parse(km_buffer_span(&bytes), &header));

    km_request request = run.request;
    if (!request.key)
        request.key = header.key;
    request.input = header.data_key;
    KM_AUTO(km_reply) reply = {0};
    km_status status = km_run(cli->client, &request, 1, &reply);
    if (status.code == KM_INVALID && strcmp(request.key, header.key) != 0)
        return km_fail(KM_INVALID, "the file was encrypted with the key '%s': %s", header.key, status.message);
    KM_TRY(status);
    KM_TRY(
        km_file_cipher_start(&run.cipher, km_secret_span(&reply.output), km_buffer_span(&bytes), run.associated_data));
    return pump(&run, KM_FILE_SEALED_CHUNK_BYTES, km_file_cipher_open);
}

static const km_option file_options[] = {
    {"in", KM_OPTION_TEXT, "FILE", .help = "Read this, not standard input."},
    {"out", KM_OPTION_TEXT, "FILE", .help = "Write this, not standard output. It appears only when it is whole."},
    KM_AAD_OPTION,
    KM_CONTEXT_OPTIONS,
    {"progress", KM_OPTION_SWITCH, .help = "Show a progress bar, as on a terminal; --no-progress hides it."},
    {0},
};

const km_command km_file_commands[] = {
    {.name = "file encrypt",
     .summary = "Encrypt a file or a pipe of any size.",
     .operands = "KEY",
     .min_operands = 1,
     .max_operands = 1,
     .example = "tar -c photos | kmsctl file encrypt archives --out photos.tar.km",
     .traits = KM_CLI_CONNECTS | KM_CLI_CONFIRMS,
     .options = file_options,
     .run = encrypt_file},
    {.name = "file decrypt",
     .summary = "Decrypt a file or a pipe, by default with the key that it names.",
     .operands = "[KEY]",
     .max_operands = 1,
     .example = "kmsctl file decrypt archives --in photos.tar.km --out photos.tar",
     .traits = KM_CLI_CONNECTS | KM_CLI_CONFIRMS,
     .options = file_options,
     .run = decrypt_file},
    {0},
};
