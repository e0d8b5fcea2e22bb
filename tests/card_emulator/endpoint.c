#include "tests/card_emulator/endpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/base/span.h"

// A failure ends the program, so these close nothing.

static bool is_of_kind(const char *path, mode_t kind) {
    struct stat facts;
    return lstat(path, &facts) == 0 && (facts.st_mode & S_IFMT) == kind;
}

km_status km_emu_listen(const char *path, int *out_fd) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path[0] || !km_span_to_text(km_span_of(path), address.sun_path, sizeof address.sun_path))
        return km_fail(KM_INVALID, "the path of a socket must have 1 to %zu bytes", sizeof address.sun_path - 1);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (is_of_kind(path, S_IFSOCK)) {
        if (connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno != ECONNREFUSED)
            return km_fail(KM_EXISTS, "another program listens at %s", path);
        unlink(path);
    }
    umask(0177);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) != 0 || listen(fd, SOMAXCONN) != 0)
        return km_fail(KM_PRECONDITION, "cannot listen at %s: %m", path);
    *out_fd = fd;
    return KM_SUCCESS;
}

km_status km_emu_open_terminal(const char *link_path, int *out_fd) {
    char device[64];
    int fd = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || grantpt(fd) != 0 || unlockpt(fd) != 0 || ptsname_r(fd, device, sizeof device) != 0 ||
        open(device, O_RDWR | O_NOCTTY | O_CLOEXEC) < 0)
        return km_fail(KM_PRECONDITION, "cannot make a pseudo-terminal: %m");
    char target[64] = "";
    if (readlink(link_path, target, sizeof target - 1) > 0 && km_span_starts_with(km_span_of(target), "/dev/pts/"))
        unlink(link_path);
    if (symlink(device, link_path) != 0)
        return km_fail(KM_PRECONDITION, "cannot make the link %.160s: %m", link_path);
    *out_fd = fd;
    return KM_SUCCESS;
}
