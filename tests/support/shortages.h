// Makes our own code run out of memory, descriptors and threads. The linker sends its calls of the functions below
// through these wrappers, so only one file of a program may include this.
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

// Requests are numbered. While `first_refused` is not 0, that one is refused, and so are those whose bit is set in
// `also_refused`, counting from it.
static atomic_uint requests, first_refused, also_refused;

static bool refuses(int error) {
    unsigned number = ++requests, first = first_refused;
    if (first == 0 || number < first || number - first >= 32 || !((also_refused | 1U) >> (number - first) & 1))
        return false;
    errno = error;
    return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses): the linker's names.
#define WRAP(type, name, parameters, arguments, error, failure)    \
    type __real_##name parameters;                                 \
    type __wrap_##name parameters {                                \
        return refuses(error) ? failure : __real_##name arguments; \
    }
// clang-format off
WRAP(void *, malloc, (size_t size), (size), ENOMEM, NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), ENOMEM, NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), ENOMEM, NULL)
WRAP(int, socket, (int domain, int type, int protocol), (domain, type, protocol), EMFILE, -1)
WRAP(int, epoll_create1, (int flags), (flags), EMFILE, -1)
WRAP(int, pthread_create, (pthread_t *id, const pthread_attr_t *options, void *(*run)(void *), void *argument),
     (id, options, run, argument), EAGAIN, EAGAIN)
// clang-format on
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
