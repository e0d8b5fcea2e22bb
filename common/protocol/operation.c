#include "common/protocol/operation.h"

#include "common/formats/protobuf.h"
#include "common/protocol/method.h"

static const km_operation worker_tasks[KM_FIRST_METHOD_ID] = {
    [PB__TASK__TASK_GENERATE] = {.capability = "generate"},
    [PB__TASK__TASK_IMPORT] = {.capability = "import", .software_only = true},
    [PB__TASK__TASK_EXPORT] = {.capability = "export", .software_only = true},
    [PB__TASK__TASK_MAKE_OBJECT] = {.capability = "make-object", .software_only = true},
};

const km_operation *km_job_row(uint32_t operation) {
    if (operation >= KM_COUNT(worker_tasks))
        return km_operation_by_id(operation);
    return worker_tasks[operation].capability ? &worker_tasks[operation] : NULL;
}

const char *km_job_capability(uint32_t operation) {
    const km_operation *row = km_job_row(operation);
    return row ? row->capability : NULL;
}
