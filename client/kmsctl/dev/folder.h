// The folder of a cluster on this machine, and the settings that it keeps from one `dev up` to the next.
#pragma once

#include "client/kmsctl/cli/command.h"
#include "client/kmsctl/dev/daemon.h"

enum { KM_DEV_MAX_PROCESSES = 1024, KM_DEV_START_TIMEOUT_MS = 60000 };

typedef struct {
    km_cli *cli;
    const char *dir;                    // Absolute.
    const struct passwd *database_user; // Who runs PostgreSQL when we are root. Otherwise NULL.
    const char *database_url;
    struct km_dev_setting *settings;
    int lock;
} km_dev;

// Locks the folder against other `dev` commands and reads its settings. Without `create`, one that holds no cluster
// gives KM_NOT_FOUND. Start with {.cli = cli}.
KM_RESULT km_dev_open(km_dev *dev, const char *dir, bool create);
void km_dev_free(km_dev *dev);

// Text that lives as long as the command.
#define km_dev_text(dev, ...) km_arena_printf(&(dev)->cli->arena, __VA_ARGS__)
// km_dev_path(dev, "root.key")
const char *km_dev_path(km_dev *dev, const char *name);
// A program that was built or installed beside kmsctl.
KM_RESULT km_dev_program(km_dev *dev, const char *name, const char **out);

// NULL if it is not set. Values hold no newline.
const char *km_dev_setting(const km_dev *dev, const char *name);
unsigned km_dev_setting_number(const km_dev *dev, const char *name);
// Whether any setting has this value.
bool km_dev_has_value(const km_dev *dev, const char *value);
// NULL removes it.
void km_dev_set(km_dev *dev, const char *name, const char *value);
KM_RESULT km_dev_save(km_dev *dev);
