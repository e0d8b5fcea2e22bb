// Running other programs. Each gets a process group of its own, so that Ctrl-C reaches the bench alone, which then
// stops them in order. None inherits a KEYMILL_ or VAULT_ variable: those describe the user's cluster, not the bench's.
#pragma once

#include <sys/types.h>

#include "common/base/buffer.h"

#define KM_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct {
    const char *const *words;     // The program, which is looked up on PATH, and its arguments. Ends with NULL.
    const char *const *variables; // "NAME=value", ending with NULL. May be NULL.
    const char *log_path;         // Takes its output and errors. NULL drops them.
} km_child_spec;

// A child that runs until it is stopped, or until the thread that started it ends.
typedef struct {
    pid_t pid;
} km_child;

KM_RESULT km_child_start(const km_child_spec *spec, km_child *out);
bool km_child_running(km_child *child);
// Sends the signal, and SIGKILL if the child has not ended within the time. SIGKILL goes to its whole process group.
void km_child_stop(km_child *child, int signal_number, int64_t timeout_us);
void km_child_free(km_child *child);

// Runs a program to its end, and appends its output to `output`, which may be NULL. A failure quotes the end of what
// it wrote to standard error.
KM_RESULT km_child_run(const char *const *words, km_buffer *output);
// The same with more variables, as in km_child_spec.
KM_RESULT km_child_run_with(const char *const *words, const char *const *variables, km_buffer *output);
// A failure that quotes the end of a log.
KM_RESULT km_child_failure(const char *what, const char *log_path);

// KM_UNSUPPORTED, naming the package, unless the program is on PATH.
KM_RESULT km_program_require(const char *name, const char *package);
// The path of one of Keymill's programs: beside this one if it is there, or else the bare name.
const char *km_program_sibling(const char *name, km_buffer *path);
