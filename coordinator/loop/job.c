#include "coordinator/loop/job.h"

void km_job_fail(km_job *job, km_status status) {
    job->finished(job, &status, (km_span){0});
}

void km_job_list_fail(km_job_list *list, km_status status) {
    km_job_list failing = km_job_list_take(list);
    while (failing.head)
        km_job_fail(km_job_list_pop(&failing), status);
}

void km_job_list_take_abandoned(km_job_list *list, int64_t now_us, km_job_list *out) {
    km_job_list all = km_job_list_take(list);
    while (all.head) {
        km_job *job = km_job_list_pop(&all);
        km_job_list_push(km_job_abandoned(job, now_us) ? out : list, job);
    }
}

void km_job_list_abandon(km_job_list *list, const char *waited_for) {
    km_job_list abandoned = km_job_list_take(list);
    while (abandoned.head) {
        km_job *job = km_job_list_pop(&abandoned);
        if (job->cancelled)
            km_job_fail(job, km_fail(KM_CANCELLED, "the caller cancelled the call"));
        else
            km_job_fail(job, km_fail(KM_DEADLINE, "the deadline passed while waiting for %s", waited_for));
    }
}
