#include "coordinator/database/announcer.h"

#include "store/presence.h"

enum { PERIOD_MS = 500 };

typedef struct {
    km_database_task task;
    km_database_threads *thread;
    km_viewer viewer;
    Pb__GetClusterStatusResponse *view; // Set while it is being published.
    km_timer tick;
} announcer;

static KM_RESULT publish(km_database_task *task, km_store *store) {
    const Pb__GetClusterStatusResponse *view = KM_CONTAINER(task, announcer, task)->view;
    return km_store_announce(store, view->coordinators[0]->id, view);
}

// A failure is not logged here, because the watcher reports a database that fails.
static void was_published(km_database_task *task) {
    KM_CONTAINER(task, announcer, task)->view = NULL;
    km_arena_free(&task->arena);
}

static void tick(void *context) {
    announcer *self = context;
    if (self->view)
        return;
    self->view = self->viewer.describe(self->viewer.context, &self->task.arena);
    km_database_threads_submit(self->thread, &self->task);
}

km_status km_announcer_start(km_database *database, km_viewer viewer) {
    announcer *self = KM_NEW(announcer);
    self->task = (km_database_task){.run = publish, .done = was_published};
    self->viewer = viewer;
    km_timer_init(&self->tick, database->loop, tick, self);
    km_timer_repeat(&self->tick, PERIOD_MS);
    return km_database_threads_start(database, 1, &self->thread);
}
