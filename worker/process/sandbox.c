#include "worker/process/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/base/sanitizer.h"
#include "common/base/span.h"

// Names that an architecture or this libseccomp does not have are passed over.
static const char allowed[] =
    // Memory and threads.
    "brk mmap mmap2 munmap mremap mprotect madvise mlock munlock futex futex_time64 set_robust_list rseq "
    "pause sched_yield sched_getaffinity getcpu getpriority setpriority exit exit_group membarrier "
    // Signals, clocks and facts about itself.
    "rt_sigaction rt_sigprocmask rt_sigreturn sigreturn sigaltstack restart_syscall clock_gettime clock_gettime64 "
    "clock_getres clock_nanosleep clock_nanosleep_time64 nanosleep gettimeofday time getrandom getpid gettid getuid "
    "geteuid getgid getegid getrusage getrlimit uname sysinfo "
    // Descriptors that it has.
    "read readv pread64 write writev close lseek _llseek fcntl fcntl64 pipe pipe2 eventfd2 poll ppoll ppoll_time64 "
    "select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 "
    // Looking at files, for name lookup and certificates that were renewed. Opening them has a rule of its own.
    "stat fstat lstat stat64 fstat64 newfstatat fstatat64 statx access faccessat faccessat2 readlink readlinkat "
    "getdents64 getcwd "
    // Dialling. Name lookup binds a netlink socket. Without listen, only the health port can accept.
    "connect bind accept accept4 shutdown getsockname getpeername getsockopt setsockopt sendto sendmsg sendmmsg "
    "recvfrom recvmsg";

static const char allowed_for_devices[] = "ioctl flock";
// LeakSanitizer stops the threads at exit, from a process of its own.
static const char allowed_for_leak_checker[] = "clone ptrace prctl wait4 getppid getdents";

// What would run another program, reach into another process, or change the machine.
static const char denied[] =
    "execve execveat ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp "
    "mount umount umount2 pivot_root chroot move_mount open_tree fsopen fsconfig fsmount fspick mount_setattr "
    "unshare setns open_by_handle_at name_to_handle_at "
    "init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff acct quotactl syslog "
    "bpf perf_event_open userfaultfd io_uring_setup io_uring_enter io_uring_register add_key request_key keyctl "
    "iopl ioperm settimeofday clock_settime clock_adjtime adjtimex sethostname setdomainname "
    "setuid setgid setreuid setregid setresuid setresgid setgroups capset";

typedef struct {
    scmp_filter_ctx filter;
    int error; // Of the first rule that could not be added.
} rules;

static void add_rule(rules *set, uint32_t action, km_span name, const struct scmp_arg_cmp *condition) {
    char text[32];
    int number = km_span_to_text(name, text, sizeof text) ? seccomp_syscall_resolve_name(text) : __NR_SCMP_ERROR;
    if (number != __NR_SCMP_ERROR && set->error == 0)
        set->error = seccomp_rule_add_array(set->filter, action, number, condition ? 1 : 0, condition);
}

static void add_rules(rules *set, uint32_t action, const char *names) {
    for (km_span rest = km_span_of(names); rest.len > 0;)
        add_rule(set, action, km_span_split(&rest, ' '), NULL);
}

// Allows the call where these bits of one argument have this value.
static void allow_if(rules *set, const char *name, unsigned argument, uint64_t bits, uint64_t value) {
    add_rule(set, SCMP_ACT_ALLOW, km_span_of(name), &SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, bits, value));
}

static void add_allow_list(rules *set, km_sandbox_needs needs) {
    const uint64_t writing = O_ACCMODE | O_CREAT | O_TRUNC;
    const int families[] = {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK};
    add_rules(set, SCMP_ACT_ALLOW, allowed);

    if (needs.opens_devices) {
        allow_if(set, "open", 1, O_CREAT | O_TRUNC, 0);
        allow_if(set, "openat", 2, O_CREAT | O_TRUNC, 0);
        add_rules(set, SCMP_ACT_ALLOW, allowed_for_devices);
    } else {
        allow_if(set, "open", 1, writing, O_RDONLY);
        allow_if(set, "openat", 2, writing, O_RDONLY);
        allow_if(set, "ioctl", 1, UINT32_MAX, FIONREAD);
    }

    for (size_t i = 0; i < KM_COUNT(families); i++)
        allow_if(set, "socket", 0, UINT32_MAX, (uint64_t)families[i]);
    allow_if(set, "tgkill", 0, UINT32_MAX, (uint64_t)getpid());
    allow_if(set, "prlimit64", 2, UINT64_MAX, 0);
    allow_if(set, "prctl", 0, UINT32_MAX, PR_SET_NAME);
    // Threads, but no processes. A filter cannot read clone3's flags; told that it is missing, glibc uses clone.
    allow_if(set, "clone", 0, CLONE_THREAD, CLONE_THREAD);
    add_rules(set, SCMP_ACT_ERRNO(ENOSYS), "clone3");
    if (KM_HAS_LEAK_CHECKER)
        add_rules(set, SCMP_ACT_ALLOW, allowed_for_leak_checker);
}

static void add_deny_list(rules *set) {
    for (km_span rest = km_span_of(denied); rest.len > 0;) {
        km_span name = km_span_split(&rest, ' ');
        if (!KM_HAS_LEAK_CHECKER || !km_span_is(name, "ptrace"))
            add_rule(set, SCMP_ACT_ERRNO(EPERM), name, NULL);
    }
    if (!KM_HAS_LEAK_CHECKER)
        add_rule(set, SCMP_ACT_ERRNO(EPERM), km_span_of("prctl"),
                 &SCMP_CMP(0, SCMP_CMP_MASKED_EQ, UINT32_MAX, PR_SET_DUMPABLE));
}

km_status km_sandbox_enter(km_sandbox_needs needs) {
    km_sanitizer_open_report_file();
    rules set = {.filter = seccomp_init(needs.loads_vendor_code ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(EPERM))};
    if (!set.filter)
        return km_fail(KM_INTERNAL, "cannot build the sandbox");
    set.error = seccomp_attr_set(set.filter, SCMP_FLTATR_CTL_TSYNC, 1);
    if (needs.loads_vendor_code)
        add_deny_list(&set);
    else
        add_allow_list(&set, needs);

    int error = set.error ? set.error : seccomp_load(set.filter); // It also sets no_new_privs.
    seccomp_release(set.filter);
    if (error != 0)
        return km_fail(KM_PRECONDITION, "cannot enter the seccomp sandbox: %s; --no-sandbox runs without it",
                       strerror(-error));
    return KM_SUCCESS;
}
