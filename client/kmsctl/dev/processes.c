#include "client/kmsctl/dev/processes.h"

#include <sched.h>
#include <sys/un.h>

#include "client/kmsctl/cli/output.h"
#include "client/kmsctl/dev/cards.h"
#include "client/kmsctl/dev/kmip.h"
#include "client/kmsctl/dev/ports.h"
#include "client/kmsctl/dev/softhsm.h"

enum { MAX_EXTRA_ARGUMENTS = 64 };

static const char *const extra_argument_options[] = {"coordinator-arg", "worker-arg", "card-arg"};

static const struct {
    const char *name, *flag, *scheme;
} listeners[] = {
    {.name = "nng", .flag = "--listen", .scheme = "tcp://"},
    {.name = "grpc", .flag = "--grpc-listen", .scheme = ""},
    {.name = "vault", .flag = "--vault-listen", .scheme = ""},
    {.name = "metrics", .flag = "--metrics-listen", .scheme = ""},
};

static KM_RESULT remember_arguments(km_dev *dev, const char *option) {
    const char *const *values = km_options_list(dev->cli->options, option);
    for (unsigned i = 1; i <= MAX_EXTRA_ARGUMENTS; i++) {
        if (*values && strpbrk(*values, "\r\n"))
            return km_cli_misuse(dev->cli, "--%s cannot hold a line break", option);
        // Past the last value this sets NULL, which removes what an earlier run stored.
        km_dev_set(dev, km_dev_text(dev, "%s.%u", option, i), *values);
        if (*values)
            values++;
    }
    return *values ? km_cli_misuse(dev->cli, "--%s can be given %d times", option, MAX_EXTRA_ARGUMENTS) : KM_SUCCESS;
}

km_status km_dev_remember_options(km_dev *dev) {
    const km_options *options = dev->cli->options;
    for (const km_dev_kind *kind = km_dev_kinds; kind->name; kind++) {
        const char *option = kind->count_option;
        int64_t count = kind->is_switch ? km_options_switch(options, option) : km_options_number(options, option);
        if (km_options_given(options, option) || !km_dev_setting(dev, option))
            km_dev_set(dev, option, km_cli_number(dev->cli, (uint64_t)count));
    }
    if (km_options_given(options, "kmip"))
        km_dev_set(dev, "kmip", km_options_switch(options, "kmip") ? "1" : NULL);
    for (size_t i = 0; i < KM_COUNT(extra_argument_options); i++)
        if (km_options_given(options, extra_argument_options[i]))
            KM_TRY(remember_arguments(dev, extra_argument_options[i]));
    return KM_SUCCESS;
}

void km_dev_add_extra_arguments(km_dev *dev, const char *option, km_daemon *daemon) {
    for (unsigned i = 1; i <= MAX_EXTRA_ARGUMENTS; i++) {
        const char *value = km_dev_setting(dev, km_dev_text(dev, "%s.%u", option, i));
        if (value && *value)
            km_daemon_add(daemon, value);
    }
}

const char *km_dev_socket_name(km_dev *dev, const char *name) {
    const char *path = km_dev_text(dev, "%s/run/%s", dev->dir, name);
    // These characters mean something in a URL, or in a list of them.
    bool fits = strlen(path) < sizeof((struct sockaddr_un){0}).sun_path && !strpbrk(path, ", \t\n%?#");
    return fits ? path : name;
}

static const char *worker_link(km_dev *dev, unsigned coordinator) {
    return km_dev_text(dev, "ipc://%s", km_dev_socket_name(dev, km_dev_text(dev, "coordinator-%u.sock", coordinator)));
}

static const char *port_setting(km_dev *dev, unsigned number, const char *listener) {
    return km_dev_text(dev, "coordinator-%u.%s-port", number, listener);
}

unsigned km_dev_coordinator_port(km_dev *dev, unsigned number, const char *listener) {
    return km_dev_setting_number(dev, port_setting(dev, number, listener));
}

const char *km_dev_coordinator_address(km_dev *dev, unsigned number, const char *listener) {
    return km_dev_text(dev, "127.0.0.1:%u", km_dev_coordinator_port(dev, number, listener));
}

static KM_RESULT describe_coordinator(km_dev *dev, unsigned number, km_daemon *daemon) {
    KM_TRY(km_dev_program(dev, "keymill-coordinator", &daemon->argv[0]));
    for (size_t i = 0; i < KM_COUNT(listeners); i++) {
        unsigned port;
        KM_TRY(km_dev_claim_port(dev, port_setting(dev, number, listeners[i].name), &port));
        km_daemon_add(daemon, listeners[i].flag, km_dev_text(dev, "%s127.0.0.1:%u", listeners[i].scheme, port));
    }
    if (km_dev_has_kmip(dev)) {
        unsigned port;
        KM_TRY(km_dev_claim_port(dev, port_setting(dev, number, "kmip"), &port));
        km_dev_add_kmip_arguments(dev, port, daemon);
    }
    km_daemon_add(daemon, "--worker-listen", worker_link(dev, number));
    km_dev_add_extra_arguments(dev, "coordinator-arg", daemon);
    daemon->environment[0] = km_dev_text(dev, "KEYMILL_DATABASE_URL=%s", dev->database_url);
    // Release 1.0.0 would refuse the flag, but ignores a variable that it does not know.
    daemon->environment[1] = "KEYMILL_CONSOLE=true";
    daemon->socket_path = km_dev_text(dev, "%s/run/%s.sock", dev->dir, daemon->name);
    return KM_SUCCESS;
}

km_status km_dev_open_client(km_dev *dev, const char *token, km_client **out) {
    km_client_config config = KM_CLIENT_CONFIG_INIT;
    config.address = km_dev_text(dev, "tcp://%s", km_dev_coordinator_address(dev, 1, "nng"));
    config.token = token;
    return km_client_open_with(&config, out);
}

bool km_dev_has_workers(const km_dev *dev) {
    for (const km_dev_kind *kind = km_dev_kinds; kind->name; kind++)
        if (kind->is_worker && km_dev_setting_number(dev, kind->count_option) > 0)
            return true;
    return false;
}

km_status km_dev_describe_worker(km_dev *dev, km_daemon *daemon) {
    KM_TRY(km_dev_program(dev, "keymill-worker", &daemon->argv[0]));
    const char *links = worker_link(dev, 1);
    for (unsigned number = 2; number <= km_dev_setting_number(dev, "coordinators"); number++)
        links = km_dev_text(dev, "%s,%s", links, worker_link(dev, number));
    km_daemon_add(daemon, "--coordinator", links, "--root-key", km_dev_path(dev, "root.key"));
    km_dev_add_extra_arguments(dev, "worker-arg", daemon);
    return KM_SUCCESS;
}

// Workers take the cores from the last one down, which leaves the first to the coordinator for as long as possible.
static KM_RESULT describe_software_worker(km_dev *dev, unsigned number, km_daemon *daemon) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return km_fail(KM_INTERNAL, "cannot tell which cores may be used: %m");
    unsigned cpu = CPU_SETSIZE;
    for (unsigned left = (number - 1) % (unsigned)CPU_COUNT(&allowed) + 1; left > 0;) {
        cpu--;
        if (CPU_ISSET(cpu, &allowed))
            left--;
    }
    KM_TRY(km_dev_describe_worker(dev, daemon));
    km_daemon_add(daemon, "--cpus", km_cli_number(dev->cli, cpu));
    return KM_SUCCESS;
}

const km_dev_kind km_dev_kinds[] = {
    {.name = "coordinator", .count_option = "coordinators", .describe = describe_coordinator},
    {.name = "worker", .count_option = "workers", .is_worker = true, .describe = describe_software_worker},
    {.name = "card", .count_option = "emulated-cards", .describe = km_dev_describe_card},
    {.name = "card-worker",
     .count_option = "emulated-cards",
     .is_worker = true,
     .describe = km_dev_describe_card_worker},
    {.name = "softhsm-worker",
     .count_option = "softhsm",
     .is_switch = true,
     .is_worker = true,
     .describe = km_dev_describe_softhsm_worker},
    {0},
};

const km_option km_dev_up_options[] = {
    {"dir", KM_OPTION_TEXT, "DIR", .help = "The cluster's folder. It is made if need be.", .required = true},
    {"workers", KM_OPTION_NUMBER, "N", "1", "How many workers, each pinned to a core.", .max = KM_DEV_MAX_PROCESSES},
    {"coordinators", KM_OPTION_NUMBER, "N", "1", "How many coordinators.", .min = 1, .max = 16},
    {"coordinator-arg", KM_OPTION_REPEATED, "ARG", .help = "One more argument for each coordinator that starts."},
    {"worker-arg", KM_OPTION_REPEATED, "ARG", .help = "One more argument for each worker that starts."},
    {"kmip", KM_OPTION_SWITCH, .help = "Add the KMIP port, with certificates for it and for one client in DIR/kmip."},
    {"softhsm", KM_OPTION_SWITCH, .help = "Add a pkcs11 worker with a SoftHSM2 token of its own, in DIR/softhsm."},
    {"emulated-cards", KM_OPTION_NUMBER, "N", "0", "How many emulated Cryptech cards, each with a worker.", .max = 256},
    {"card-arg", KM_OPTION_REPEATED, "ARG", .help = "One more argument for each card emulator that starts."},
    {"database-only", KM_OPTION_SWITCH, .help = "Start only PostgreSQL, and put nothing in it."},
    {0},
};
