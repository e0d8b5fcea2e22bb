#include "worker/operations/operation.h"

km_status km_op_encrypt_with_object(km_worker_job *job) {
    (void)job;
    return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_op_decrypt_with_object(km_worker_job *job) {
    (void)job;
    return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_op_sign_with_object(km_worker_job *job) {
    (void)job;
    return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_op_verify_with_object(km_worker_job *job) {
    (void)job;
    return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_op_hmac_with_object(km_worker_job *job) {
    (void)job;
    return km_fail(KM_INTERNAL, "NOT BUILT YET");
}

km_status km_op_verify_hmac_with_object(km_worker_job *job) {
    (void)job;
    return km_fail(KM_INTERNAL, "NOT BUILT YET");
}
