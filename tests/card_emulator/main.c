// keymill-card-emulator: stands in for a Cryptech Alpha in tests and experiments. It protects nothing.
#include <stdio.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/options/options.h"
#include "tests/card_emulator/endpoint.h"
#include "tests/card_emulator/server.h"
#include "tests/card_emulator/state_file.h"

static const km_option own_options[] = {
    {"socket", KM_OPTION_TEXT, "PATH", .help = "Listen at this Unix socket."},
    {"pty", KM_OPTION_TEXT, "PATH", .help = "Serve a pseudo-terminal instead, and put a link to it here."},
    {"pin", KM_OPTION_TEXT, .help = "User 1's PIN.", .required = true, .secret = true},
    {"state", KM_OPTION_TEXT, "FILE", .help = "Keep token keys in this file, not encrypted."},
    {"multiplexer", KM_OPTION_SWITCH,
     .help = "Act as cryptech_muxd does: each connection is one client, with one call at a time, and is logged out "
             "when it closes."},
    {"blinding", KM_OPTION_TEXT, "MODE",
     .help = "Take as long over RSA signatures as the model of an Alpha whose blinding is on, off or amortised (a "
             "prediction). Without it, they take no time."},
    {"speed-up", KM_OPTION_NUMBER, "N", "1", "Divide every delay by this.", .min = 1, .max = 10000},
    {"fault-file", KM_OPTION_TEXT, "FILE",
     .help = "Misbehave while this file says hang, vanish, garbage, wrong-signature or lose-new-key."},
    {0},
};

static const km_command_line command = {
    .name = "keymill-card-emulator",
    .summary = "Emulates a Cryptech Alpha's raw RPC, with real signatures and the card's limits. For tests only.",
    .example = "keymill-card-emulator --socket card.sock --pin-file pin --blinding on",
    .tables = (const km_option *const[]){own_options, NULL},
};

static KM_RESULT configure(const km_options *options, km_emu_server_config *out) {
    bool on_socket = km_options_given(options, "socket");
    size_t pin_bytes = strlen(km_options_text(options, "pin"));
    *out = (km_emu_server_config){.listener = -1,
                                  .terminal = -1,
                                  .multiplexer = km_options_switch(options, "multiplexer"),
                                  .timed = km_options_given(options, "blinding"),
                                  .timing.speed_up = (unsigned)km_options_number(options, "speed-up"),
                                  .fault_path = km_options_text(options, "fault-file")};
    if (on_socket == km_options_given(options, "pty"))
        return km_fail(KM_INVALID, "give either --socket or --pty");
    if (out->multiplexer && !on_socket)
        return km_fail(KM_INVALID, "--multiplexer needs --socket");
    if (pin_bytes < KM_CARD_MIN_PIN_BYTES || pin_bytes > KM_CARD_MAX_PIN_BYTES)
        return km_fail(KM_INVALID, "a card's PIN has %d to %d bytes", KM_CARD_MIN_PIN_BYTES, KM_CARD_MAX_PIN_BYTES);
    return out->timed ? km_emu_blinding_find(km_options_text(options, "blinding"), &out->timing.blinding) : KM_SUCCESS;
}

static KM_RESULT run(const km_options *options, km_emu_server_config *config) {
    const char *socket_path = km_options_text(options, "socket"), *link_path = km_options_text(options, "pty");
    KM_AUTO(km_emu_card)
    card = {.pin = km_span_of(km_options_text(options, "pin")), .state_path = km_options_text(options, "state")};
    KM_TRY(km_log_start(command.name, "info"));
    KM_TRY(km_emu_state_load(&card));
    KM_TRY(socket_path ? km_emu_listen(socket_path, &config->listener)
                       : km_emu_open_terminal(link_path, &config->terminal));
    km_emu_serve(&card, config);
    unlink(socket_path ? socket_path : link_path);
    return KM_SUCCESS;
}

int main(int argc, char **argv) {
    KM_AUTO_PTR(km_options) options = km_options_parse_or_exit(&command, argc, argv);
    km_emu_server_config config;
    km_status usage = configure(options, &config);
    km_status status = usage.code == KM_OK ? run(options, &config) : usage;
    if (status.code != KM_OK)
        fprintf(stderr, "%s: %s\n", command.name, status.message);
    return usage.code != KM_OK ? 2 : status.code != KM_OK;
}
