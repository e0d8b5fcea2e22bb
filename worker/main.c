// keymill-worker: its options, and whether this process serves or supervises.
#include <stdlib.h>
#include <sys/prctl.h>

#include "common/base/log.h"
#include "common/system/process.h"
#include "worker/process/supervisor.h"
#include "worker/serve.h"

#define PROGRAM "keymill-worker"
enum { MAX_OPTION_TABLES = 16 };

static const km_option own_options[] = {
    {"coordinator", KM_OPTION_LIST, "URLS", .required = true,
     .help = "Coordinators to serve, as ipc://PATH or tls+tcp://HOST:PORT. Every address of a name is dialled."},
    {"root-key", KM_OPTION_REPEATED, "PATH|URI", .required = true,
     .help = "The cluster's root key: a file or a pkcs11: URI. Give the old and the new one during a rotation."},
    {"cpus", KM_OPTION_TEXT, "LIST|all",
     .help = "Run one pinned process on each of these cores, such as 0,2-5. Without it there is one process, not "
             "pinned. A card always has one process, kept to these cores."},
    {"max-cpus", KM_OPTION_NUMBER, "N", .min = 1, .max = CPU_SETSIZE,
     .help = "If --cpus names more cores than this, take them to be shared: run this many processes, not pinned."},
    {"backend", KM_OPTION_TEXT, "NAME", KM_SOFTWARE_BACKEND,
     .help = "What holds the keys: software, pkcs11 or cryptech."},
    {"group", KM_OPTION_TEXT, "NAME", .help = "The group of cards that hold the same keys (default: default)."},
    {"tls-cert", KM_OPTION_TEXT, "FILE", .help = "This worker's certificate, from the workers' authority."},
    {"tls-key", KM_OPTION_TEXT, "FILE", .help = "The certificate's private key."},
    {"tls-ca", KM_OPTION_TEXT, "FILE", .help = "The authority of the coordinators' certificates."},
    {"server-name", KM_OPTION_TEXT, "NAME", .help = "What those certificates must say, if not each URL's host."},
    {"health-listen", KM_OPTION_TEXT, "HOST:PORT", .help = "Serve /livez and /readyz here."},
    {"key-cache", KM_OPTION_BYTES, "SIZE", "36MiB", .min = 64 << 10, .max = 64LL << 30,
     .help = "Memory for unwrapped keys in each process; a third is for symmetric keys, of 700 bytes each."},
    {"key-idle", KM_OPTION_DURATION, "TIME", "5m", .min = 2000, .max = 30LL * 24 * 3600 * 1000,
     .help = "Wipe an unwrapped key that has gone unused for this long."},
    {"drain-timeout", KM_OPTION_DURATION, "TIME", "20s", .max = 3600LL * 1000,
     .help = "How long to go on with work in hand after SIGTERM."},
    {"fips", KM_OPTION_SWITCH, .help = "Use only OpenSSL's FIPS provider, and refuse to start without it."},
    {"sandbox", KM_OPTION_SWITCH, .fallback = "true", .help = "Run under a seccomp filter. --no-sandbox turns it off."},
    {"node", KM_OPTION_TEXT, "NAME", .help = "This machine's name in the cluster's status (default: its host name)."},
    {"log-level", KM_OPTION_TEXT, "LEVEL", "info", .help = "debug, info, warning or error."},
    {0},
};

// Before any other thread or process starts, so that all of them inherit it.
static KM_RESULT keep_to_cores(const char *wanted, cpu_set_t *cpus) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return km_fail(KM_PRECONDITION, "cannot read this process's cores: %m");
    KM_TRY(km_cpus_parse(wanted, &allowed, cpus));
    if (sched_setaffinity(0, sizeof *cpus, cpus) != 0)
        return km_fail(KM_PRECONDITION, "cannot pin this process to core %.64s: %m", wanted);
    return KM_SUCCESS;
}

static void warn_of_shared_cores(size_t cores, size_t max_cpus) {
    const char *cause =
        "--cpus names more cores than --max-cpus, so they are taken to be shared. A pod has cores of its own only "
        "on a node with the static CPU manager, and only if all its containers have limits equal to their "
        "requests; arrange that, or leave out --cpus";
    km_log(KM_LOG_WARNING, "not pinning to cores", "cores", KM_LOG_NUMBER(cores), "max_cpus", KM_LOG_NUMBER(max_cpus),
           "cause", cause);
}

static KM_RESULT run(const km_options *options, char **argv) {
    KM_TRY(km_log_start(PROGRAM, km_options_text(options, "log-level")));
    const char *supervised_cpu = getenv(KM_SUPERVISED_VARIABLE);
    km_serve_config config = {.options = options, .cpu = -1, .supervised = supervised_cpu != NULL};
    KM_TRY(km_backend_find(km_options_text(options, "backend"), &config.backend));
    const char *wanted = supervised_cpu ? supervised_cpu : km_options_text(options, "cpus");
    if (!wanted || (supervised_cpu && strcmp(supervised_cpu, KM_SUPERVISED_UNPINNED) == 0))
        return km_serve(&config);

    cpu_set_t cpus;
    KM_TRY(keep_to_cores(wanted, &cpus));
    size_t cores = (size_t)CPU_COUNT(&cpus);
    size_t processes = KM_MIN(cores, (size_t)km_options_number(options, "max-cpus") ?: cores);
    // If each of many pods pinned itself to some of the cores that they share, all would choose the same ones.
    bool are_shared = processes < cores;
    if (are_shared)
        warn_of_shared_cores(cores, processes);
    if (processes > 1 && !config.backend->is_hsm)
        return km_supervise(options, processes, are_shared ? NULL : &cpus, argv);

    if (cores == 1)
        config.cpu = km_cpus_next(&cpus, -1);
    return km_serve(&config);
}

int main(int argc, char **argv) {
    km_process_protect();
    km_process_reread_files_on_sighup();
    prctl(PR_SET_NAME, PROGRAM); // A supervisor's child would be called "exe".

    const km_option *tables[MAX_OPTION_TABLES + 1] = {own_options};
    size_t count = 1;
    for (size_t i = 0; km_backends[i] && count < MAX_OPTION_TABLES; i++)
        if (km_backends[i]->options)
            tables[count++] = km_backends[i]->options;
    const km_command_line command = {
        .name = PROGRAM,
        .summary = "Does a Keymill cluster's cryptography. It dials the coordinators, and keeps no state of its own.",
        .example = PROGRAM " --coordinator ipc:///run/keymill/workers.sock --root-key /etc/keymill/root.key --cpus all",
        .tables = tables,
        .is_server = true};

    KM_AUTO_PTR(km_options) options = km_options_parse_or_exit(&command, argc, argv);
    km_status status = run(options, argv);
    if (status.code != KM_OK)
        km_log(KM_LOG_ERROR, "the worker stops", "cause", status.message);
    return status.code == KM_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
