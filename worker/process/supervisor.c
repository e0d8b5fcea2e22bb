#include "worker/process/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/base/log.h"
#include "common/base/log_queue.h"
#include "worker/process/health_port.h"

static const struct timeval RESTART_DELAY = {.tv_sec = 1};

typedef struct supervisor supervisor;

typedef struct {
    supervisor *owner;
    int cpu;   // -1 if it is not pinned.
    pid_t pid; // 0 while it is not running.
    bool ready;
    struct event *reports, *restart;
} child;

struct supervisor {
    char **argv;
    struct event_base *base;
    child *children;
    size_t count;
    size_t launched; // How many of the children have been started at least once.
    size_t running;
    bool stopping;
    bool has_served; // Some child has been ready.
    km_status outcome;
};

static void signal_all(const supervisor *self, int number) {
    for (const child *each = self->children; each < self->children + self->count; each++)
        if (each->pid)
            kill(each->pid, number);
}

static void stop_all(supervisor *self) {
    self->stopping = true;
    signal_all(self, SIGTERM);
    if (self->running == 0)
        event_base_loopbreak(self->base);
}

// Has the worker end with the supervisor, and tells it its pipe and its core. False if that fails.
static bool prepare_worker(const child *worker, pid_t parent, int report_fd) {
    // The supervisor may have ended before the first call, and then no signal would come.
    if (prctl(PR_SET_PDEATHSIG, SIGTERM) != 0 || getppid() != parent)
        return false;
    if (dup2(report_fd, KM_SUPERVISOR_FD) < 0 || fcntl(KM_SUPERVISOR_FD, F_SETFD, 0) != 0)
        return false;
    return setenv(KM_SUPERVISED_VARIABLE, worker->cpu < 0 ? KM_SUPERVISED_UNPINNED : KM_LOG_NUMBER(worker->cpu), 1) ==
           0;
}

// The supervisor's only other thread writes the log, and holds no lock that the child needs before it executes.
static _Noreturn void become_worker(const child *worker, pid_t parent, int report_fd) {
    signal(SIGTERM, SIG_DFL);
    signal(SIGINT, SIG_DFL);
    signal(SIGHUP, SIG_IGN); // This lasts through exec, until the worker has its own handler.
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    if (prepare_worker(worker, parent, report_fd))
        execv("/proc/self/exe", worker->owner->argv);
    km_log(KM_LOG_ERROR, "cannot start a worker", "cause", strerror(errno));
    _exit(EXIT_FAILURE);
}

static void on_report(evutil_socket_t fd, short what, void *context);

static void launch(child *worker) {
    supervisor *self = worker->owner;
    // Until the child has put the default handlers back, a signal for it would be taken as one for the supervisor.
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    int ends[2] = {-1, -1};
    pid_t parent = getpid();
    pid_t pid = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (pid == 0)
        become_worker(worker, parent, ends[1]);
    if (pid < 0)
        km_log(KM_LOG_ERROR, "cannot start a worker; trying again", "cause", strerror(errno));
    sigprocmask(SIG_SETMASK, &before, NULL);

    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        evtimer_add(worker->restart, &RESTART_DELAY);
        return;
    }

    worker->pid = pid;
    self->running++;
    worker->reports = event_new(self->base, ends[0], EV_READ | EV_PERSIST, on_report, worker);
    event_add(worker->reports, NULL);
}

static void reap(child *worker) {
    supervisor *self = worker->owner;
    pid_t pid = worker->pid;
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    int fd = event_get_fd(worker->reports);
    event_free(worker->reports);
    close(fd);
    *worker = (child){.owner = self, .cpu = worker->cpu, .restart = worker->restart};
    self->running--;

    // A failure at the start is a mistake in the settings. A later one must not take the other workers with it.
    bool gave_up = WIFEXITED(status) && WEXITSTATUS(status) != 0 && !self->has_served;
    if (gave_up && self->outcome.code == KM_OK)
        self->outcome = km_fail(KM_PRECONDITION, "the worker with process id %d gave up; its own line says why", pid);
    if (gave_up || self->stopping) {
        stop_all(self);
        return;
    }
    km_log(KM_LOG_WARNING, "a worker ended; starting another", "cpu", KM_LOG_NUMBER(worker->cpu), "signal",
           KM_LOG_NUMBER(WIFSIGNALED(status) ? WTERMSIG(status) : 0));
    evtimer_add(worker->restart, &RESTART_DELAY);
}

static void on_report(evutil_socket_t fd, short what, void *context) {
    (void)what;
    child *worker = context;
    supervisor *self = worker->owner;
    uint8_t ready = 0;
    ssize_t got = read(fd, &ready, 1);
    if (got < 0)
        return;
    if (got == 0) { // The pipe closes when the worker ends.
        reap(worker);
        return;
    }

    worker->ready = ready;
    if (ready)
        self->has_served = true;
    // The others wait for the first one's report, so that a wrong PIN reaches the HSM once and not once for each core.
    while (self->launched < self->count && !self->stopping)
        launch(&self->children[self->launched++]);
}

static void on_restart(evutil_socket_t fd, short what, void *context) {
    (void)fd;
    (void)what;
    child *worker = context;
    if (!worker->owner->stopping)
        launch(worker);
}

static void on_signal(evutil_socket_t number, short what, void *context) {
    (void)what;
    if (number == SIGHUP)
        signal_all(context, SIGHUP);
    else
        stop_all(context);
}

static KM_RESULT readiness(void *context) {
    const supervisor *self = context;
    for (size_t i = 0; !self->stopping && i < self->count; i++)
        if (self->children[i].ready)
            return KM_SUCCESS;
    return km_fail(KM_UNAVAILABLE, "no worker process is serving a coordinator");
}

static KM_RESULT run(supervisor *self, const char *health_address) {
    KM_AUTO(km_health_port) port = {.readiness = readiness, .context = self};
    KM_TRY(km_health_port_open(&port, self->base, health_address));
    struct event *signals[] = {evsignal_new(self->base, SIGTERM, on_signal, self),
                               evsignal_new(self->base, SIGINT, on_signal, self),
                               evsignal_new(self->base, SIGHUP, on_signal, self)};
    for (size_t i = 0; i < KM_COUNT(signals); i++)
        evsignal_add(signals[i], NULL);

    km_log(KM_LOG_INFO, "starting a worker for each core", "cores", KM_LOG_NUMBER(self->count));
    launch(&self->children[self->launched++]);
    event_base_dispatch(self->base);
    for (size_t i = 0; i < KM_COUNT(signals); i++)
        event_free(signals[i]);
    return self->outcome;
}

km_status km_supervise(const km_options *options, size_t count, const cpu_set_t *cpus, char **argv) {
    KM_TRY(km_log_queue_start());
    supervisor self = {.argv = argv, .base = event_base_new(), .count = count};
    if (!self.base)
        return km_fail(KM_INTERNAL, "cannot make an event loop");

    self.children = km_alloc(self.count, sizeof(child));
    int cpu = -1;
    for (child *each = self.children; each < self.children + self.count; each++) {
        if (cpus)
            cpu = km_cpus_next(cpus, cpu);
        *each = (child){.owner = &self, .cpu = cpu, .restart = evtimer_new(self.base, on_restart, each)};
    }

    km_status status = run(&self, km_options_text(options, "health-listen"));
    for (size_t i = 0; i < self.count; i++)
        event_free(self.children[i].restart);
    free(self.children);
    event_base_free(self.base);
    return status;
}
