#include "client/kmsctl/dev/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utlist.h>

#include "client/kmsctl/cli/output.h"
#include "common/system/file.h"
#include "common/system/process.h"

#define SETTINGS_FILE "settings"
#define SETTINGS_HEADER "# kmsctl dev, format 1"

struct km_dev_setting {
    const char *name, *value;
    struct km_dev_setting *next;
};

const char *km_dev_path(km_dev *dev, const char *name) {
    return km_dev_text(dev, "%s/%s", dev->dir, name);
}

km_status km_dev_program(km_dev *dev, const char *name, const char **out) {
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return km_fail(KM_PRECONDITION, "cannot tell where kmsctl is: %m");
    *out = km_dev_text(dev, "%s/%s", dirname(self), name);
    if (access(*out, X_OK) != 0)
        return km_fail(KM_PRECONDITION, "%s must be built or installed beside kmsctl, in %s", name, self);
    return KM_SUCCESS;
}

static struct km_dev_setting *find_setting(const km_dev *dev, const char *name) {
    struct km_dev_setting *setting = dev->settings;
    while (setting && strcmp(setting->name, name) != 0)
        setting = setting->next;
    return setting;
}

const char *km_dev_setting(const km_dev *dev, const char *name) {
    const struct km_dev_setting *setting = find_setting(dev, name);
    return setting ? setting->value : NULL;
}

unsigned km_dev_setting_number(const km_dev *dev, const char *name) {
    uint64_t number;
    return km_span_to_u64(km_span_of(km_dev_setting(dev, name)), &number) && number <= UINT16_MAX ? number : 0;
}

bool km_dev_has_value(const km_dev *dev, const char *value) {
    for (const struct km_dev_setting *setting = dev->settings; setting; setting = setting->next)
        if (setting->value && strcmp(setting->value, value) == 0)
            return true;
    return false;
}

void km_dev_set(km_dev *dev, const char *name, const char *value) {
    struct km_dev_setting *setting = find_setting(dev, name);
    if (!setting) {
        setting = KM_ARENA_NEW(&dev->cli->arena, struct km_dev_setting, 1);
        setting->name = name;
        LL_APPEND(dev->settings, setting);
    }
    setting->value = value;
}

km_status km_dev_save(km_dev *dev) {
    KM_AUTO(km_buffer) text = {0};
    KM_AUTO(km_buffer) saved = {0};
    km_buffer_append_text(&text, SETTINGS_HEADER "\n");
    for (const struct km_dev_setting *setting = dev->settings; setting; setting = setting->next)
        if (setting->value)
            km_buffer_printf(&text, "%s=%s\n", setting->name, setting->value);
    const char *path = km_dev_path(dev, SETTINGS_FILE);
    if (km_file_read(path, KM_MIB(1), &saved).code == KM_OK &&
        km_span_equal(km_buffer_span(&saved), km_buffer_span(&text)))
        return KM_SUCCESS;
    return km_file_write(path, km_buffer_span(&text), 0600, true);
}

static KM_RESULT load_settings(km_dev *dev) {
    KM_AUTO(km_buffer) text = {0};
    KM_TRY(km_file_read_text(km_dev_path(dev, SETTINGS_FILE), KM_MIB(1), &text));
    km_span lines = km_buffer_span(&text);
    if (!km_span_is(km_span_split(&lines, '\n'), SETTINGS_HEADER))
        return km_fail(KM_PRECONDITION, "%.160s/" SETTINGS_FILE " was not written by this kmsctl; name another folder",
                       dev->dir);
    while (lines.len > 0) {
        km_span line = km_span_split(&lines, '\n'), name = km_span_split(&line, '=');
        km_dev_set(dev, km_arena_text(&dev->cli->arena, name), km_arena_text(&dev->cli->arena, line));
    }
    return KM_SUCCESS;
}

static KM_RESULT out_of_reach(const km_dev *dev, const char *folder) {
    return km_fail(KM_PRECONDITION,
                   "PostgreSQL does not run as root, and its user '%s' cannot reach %.120s; name a folder that it can, "
                   "such as /var/tmp/keymill",
                   dev->database_user->pw_name, folder);
}

// Makes the folder and its missing parents, unless PostgreSQL could not get there.
static KM_RESULT make_folder(km_dev *dev, const char *path) {
    if (access(path, F_OK) == 0)
        return KM_SUCCESS;
    if (errno != ENOENT || !*path)
        return km_fail(KM_PRECONDITION, "cannot use the folder '%.160s': %m", path);
    const char *parent = dirname(km_dev_text(dev, "%s", path));
    KM_TRY(make_folder(dev, parent));
    if (dev->database_user && !km_daemon_user_reaches(dev->database_user, parent))
        return out_of_reach(dev, path);

    bool made = mkdir(path, 0700) == 0;
    mode_t mode = dev->database_user ? 0711 : 0700;
    bool ready = made ? chmod(path, mode) == 0 : errno == EEXIST;
    if (!ready)
        return km_fail(KM_PRECONDITION, "cannot make the folder %.160s: %m", path);
    return KM_SUCCESS;
}

static bool is_empty(const char *path) {
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    int entries = 0;
    while (readdir(folder))
        entries++;
    closedir(folder);
    return entries <= 2; // "." and "..".
}

// An empty folder, such as mktemp makes, may be opened up for PostgreSQL's user. No other's permissions change.
static KM_RESULT open_to_database_user(km_dev *dev, mode_t mode) {
    if (!dev->database_user || km_daemon_user_reaches(dev->database_user, dev->dir))
        return KM_SUCCESS;
    if (is_empty(dev->dir) && km_daemon_user_reaches(dev->database_user, dirname(km_dev_text(dev, "%s", dev->dir))) &&
        chmod(dev->dir, (mode & 07777) | S_IXGRP | S_IXOTH) == 0)
        return KM_SUCCESS;
    return out_of_reach(dev, dev->dir);
}

static KM_RESULT create_contents(km_dev *dev, bool is_new) {
    if (is_new && access(km_dev_path(dev, "env"), F_OK) == 0)
        return km_fail(KM_PRECONDITION, "%.160s/env was not written by kmsctl; name another folder", dev->dir);
    static const char *const folders[] = {"run", "log"};
    for (size_t i = 0; i < KM_COUNT(folders); i++)
        if (mkdir(km_dev_path(dev, folders[i]), 0700) != 0 && errno != EEXIST)
            return km_fail(KM_PRECONDITION, "cannot make the folder %.160s/%s: %m", dev->dir, folders[i]);
    return km_dev_save(dev);
}

km_status km_dev_open(km_dev *dev, const char *dir, bool create) {
    if (create && geteuid() == 0) {
        dev->database_user = getpwnam("postgres");
        if (!dev->database_user)
            dev->database_user = getpwnam("nobody");
        if (!dev->database_user)
            return km_fail(KM_PRECONDITION, "PostgreSQL does not run as root, and there is no user 'postgres'");
    }
    if (create)
        KM_TRY(make_folder(dev, dir));

    char absolute[PATH_MAX];
    struct stat folder;
    int fd = realpath(dir, absolute) ? open(absolute, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return km_fail(errno == ENOENT ? KM_NOT_FOUND : KM_PRECONDITION, "cannot use the folder %.160s: %m", dir);
    dev->dir = km_dev_text(dev, "%s", absolute);
    dev->lock = fd;

    // The folder says what to run and whom to signal, so nobody else may have prepared it.
    if (fstat(fd, &folder) != 0 || folder.st_uid != geteuid())
        return km_fail(KM_PRECONDITION, "%.160s belongs to another user; run kmsctl as that user", dev->dir);
    if (flock(fd, LOCK_EX) != 0)
        return km_fail(KM_PRECONDITION, "cannot lock %.160s: %m", dev->dir);

    km_status loaded = load_settings(dev);
    if (!create || (loaded.code != KM_OK && loaded.code != KM_NOT_FOUND))
        return loaded;
    KM_TRY(open_to_database_user(dev, folder.st_mode));
    return create_contents(dev, loaded.code == KM_NOT_FOUND);
}

void km_dev_free(km_dev *dev) {
    if (dev->dir)
        close(dev->lock);
}
