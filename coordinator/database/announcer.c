#include "coordinator/database/announcer.h"

#include "store/presence.h"

enum { PERIOD_MS = 500 };

typedef struct {
    km_errand errand;
    km_database_threads *thread;
    km_viewer viewer;
    Pb__GetClusterStatusResponse *view; // Set while it is being published.
    km_step tick;
} announcer;

static KM_RESULT publish(km_errand *errand, km_store *store) {
    const Pb__GetClusterStatusResponse *view = KM_CONTAINER(errand, announcer, errand)->view;
    return km_store_announce(store, view->coordinators[0]->id, view);
}

// The watcher reports a database that fails.
static void was_published(km_errand *errand) {
    KM_CONTAINER(errand, announcer, errand)->view = NULL;
    km_arena_free(&errand->arena);
}

static void tick(void *context) {
    announcer *self = context;
    if (self->view)
        return;
    self->view = self->viewer.describe(self->viewer.context, &self->errand.arena);
    km_database_threads_submit(self->thread, &self->errand);
}

km_status km_announcer_start(km_database *database, km_viewer viewer) {
    announcer *self = KM_NEW(announcer);
    self->errand = (km_errand){.run = publish, .done = was_published};
    self->viewer = viewer;
    km_step_init(&self->tick, database->loop, tick, self);
    km_step_repeat(&self->tick, PERIOD_MS);
    return km_database_threads_start(database, 1, &self->thread);
}
