#include "common/protocol/operation.h"

#include "common/formats/protobuf.h"
#include "common/protocol/method.h"

static const char *const task_capabilities[KM_FIRST_METHOD_ID] = {
    [PB__TASK__TASK_GENERATE] = "generate",
    [PB__TASK__TASK_IMPORT] = "import",
    [PB__TASK__TASK_EXPORT] = "export",
};

const char *km_job_capability(uint32_t operation) {
    if (operation < KM_COUNT(task_capabilities))
        return task_capabilities[operation];
    const km_operation *row = km_operation_by_id(operation);
    return row ? row->capability : NULL;
}
