#include "worker/drivers/cryptech/device.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <termios.h>
#include <unistd.h>

#include "common/base/span.h"

static KM_RESULT keep_or_close(int fd, km_status status, int *out_fd) {
    if (status.code == KM_OK)
        *out_fd = fd;
    else if (fd >= 0)
        close(fd);
    return status;
}

km_status km_card_connect(const char *socket_path, int *out_fd) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!socket_path[0] || !km_span_to_text(km_span_of(socket_path), address.sun_path, sizeof address.sun_path))
        return km_fail(KM_UNAVAILABLE, "the path of the card's socket must have 1 to %zu bytes",
                       sizeof address.sun_path - 1);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    km_status status = KM_SUCCESS;
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        status = km_fail(KM_UNAVAILABLE, "cannot reach the card at %s: %m", socket_path);
    return keep_or_close(fd, status, out_fd);
}

static KM_RESULT set_up_serial(int fd, const char *path) {
    struct termios mode;
    if (tcgetattr(fd, &mode) != 0)
        return km_fail(KM_UNAVAILABLE, "%.120s is not a serial line: %m", path);
    if (flock(fd, LOCK_EX | LOCK_NB) != 0)
        return km_fail(KM_UNAVAILABLE, "cannot lock %.120s: %s", path,
                       errno == EWOULDBLOCK ? "another program has the card" : "the system refused");
    cfmakeraw(&mode);
    mode.c_iflag &= ~(tcflag_t)(IXOFF | IXANY);
    mode.c_cflag &= ~(tcflag_t)(CSTOPB | CRTSCTS); // The board offers RTS/CTS, but libhal's clients leave it off.
    mode.c_cflag |= CLOCAL | CREAD;
    if (cfsetspeed(&mode, B921600) != 0 || tcsetattr(fd, TCSANOW, &mode) != 0 || tcflush(fd, TCIOFLUSH) != 0)
        return km_fail(KM_UNAVAILABLE, "cannot set up the serial line %.120s: %m", path);
    return KM_SUCCESS;
}

km_status km_card_open_serial(const char *device_path, int *out_fd) {
    int fd = open(device_path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return km_fail(KM_UNAVAILABLE, "cannot reach the card at %.120s: %m", device_path);
    return keep_or_close(fd, set_up_serial(fd, device_path), out_fd);
}
