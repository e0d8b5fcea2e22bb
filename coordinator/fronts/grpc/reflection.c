// gRPC server reflection, v1 and v1alpha, from the descriptors that the build embeds. It needs no token: it tells only
// what the published .proto files do.
#include "common/formats/wire.h"
#include "coordinator/fronts/grpc/services.h"

// An encoded google.protobuf.FileDescriptorSet.
extern const unsigned char km_descriptor_set[];
extern const size_t km_descriptor_set_len;

enum { MAX_REQUEST_BYTES = 4096, MAX_FILES = 64 };

// Field numbers of descriptor.proto and of reflection.proto.
enum { SET_FILE = 1, NAME = 1, FILE_PACKAGE = 2, FILE_IMPORT = 3, FILE_SERVICE = 6 };
enum {
    REQUEST_HOST = 1,
    REQUEST_FILE = 3,
    REQUEST_SYMBOL,
    REQUEST_EXTENSION,
    REQUEST_EXTENSION_NUMBERS,
    REQUEST_SERVICES
};
enum {
    RESPONSE_HOST = 1,
    RESPONSE_REQUEST,
    RESPONSE_FILES = 4,
    RESPONSE_EXTENSION_NUMBERS,
    RESPONSE_SERVICES,
    RESPONSE_ERROR
};
enum { FIRST = 1, SECOND = 2 }; // Of the small messages inside a response.

// Which fields of each kind of descriptor hold the things that have names within it.
typedef enum { IN_FILE, IN_MESSAGE, IN_ENUM, IN_SERVICE, IN_LEAF } scope;
static const struct {
    scope parent;
    uint32_t field;
    scope child;
} members[] = {
    {.parent = IN_FILE, .field = 4, .child = IN_MESSAGE},            // message_type
    {.parent = IN_FILE, .field = 5, .child = IN_ENUM},               // enum_type
    {.parent = IN_FILE, .field = FILE_SERVICE, .child = IN_SERVICE}, // service
    {.parent = IN_MESSAGE, .field = 3, .child = IN_MESSAGE},         // nested_type
    {.parent = IN_MESSAGE, .field = 4, .child = IN_ENUM},            // enum_type
    {.parent = IN_MESSAGE, .field = 2, .child = IN_LEAF},            // field
    {.parent = IN_MESSAGE, .field = 8, .child = IN_LEAF},            // oneof_decl
    {.parent = IN_ENUM, .field = 2, .child = IN_LEAF},               // value
    {.parent = IN_SERVICE, .field = 2, .child = IN_LEAF},            // method
};

static km_span all_files(void) {
    return (km_span){km_descriptor_set, km_descriptor_set_len};
}

static bool next_field(km_span *message, uint32_t number, km_span *out) {
    for (km_field field; km_wire_take(message, &field);)
        if (field.number == number) {
            *out = field.bytes;
            return true;
        }
    return false;
}

static km_span field_of(km_span message, uint32_t number) {
    km_span value = {0};
    next_field(&message, number, &value);
    return value;
}

// Drops "NAME." from the start of a symbol.
static bool enter(km_span *symbol, km_span name) {
    if (symbol->len <= name.len || symbol->data[name.len] != '.' ||
        !km_span_equal((km_span){symbol->data, name.len}, name))
        return false;
    *symbol = km_span_from(*symbol, name.len + 1);
    return true;
}

// It recurses only as deep as our own messages nest.
static bool defines(km_span descriptor, scope kind, km_span symbol) {
    for (size_t i = 0; i < KM_COUNT(members); i++) {
        if (members[i].parent != kind)
            continue;
        for (km_span rest = descriptor, child; next_field(&rest, members[i].field, &child);) {
            km_span name = field_of(child, NAME);
            if (km_span_equal(symbol, name))
                return true;
            // An enum's values are named beside it, not within it.
            if (members[i].child == IN_ENUM && defines(child, IN_ENUM, symbol))
                return true;
            km_span inner = symbol;
            if (enter(&inner, name) && defines(child, members[i].child, inner))
                return true;
        }
    }
    return false;
}

static bool find_symbol(km_span symbol, km_span *file) {
    for (km_span rest = all_files(); next_field(&rest, SET_FILE, file);) {
        km_span inner = symbol;
        if (enter(&inner, field_of(*file, FILE_PACKAGE)) && defines(*file, IN_FILE, inner))
            return true;
    }
    return false;
}

static bool find_file(km_span name, km_span *file) {
    for (km_span rest = all_files(); next_field(&rest, SET_FILE, file);)
        if (km_span_equal(field_of(*file, NAME), name))
            return true;
    return false;
}

// Writes the file and everything that it imports, directly or not, each once.
static void put_files(km_span first, km_buffer *out) {
    km_span files[MAX_FILES] = {first};
    size_t opened = km_wire_open(out, RESPONSE_FILES);
    for (size_t next = 0, count = 1; next < count; next++) {
        km_wire_put_bytes(out, FIRST, files[next]);
        for (km_span rest = files[next], name, file; next_field(&rest, FILE_IMPORT, &name);) {
            if (count == MAX_FILES || !find_file(name, &file))
                km_panic("the embedded descriptors are incomplete, or too many");
            size_t i = 0;
            while (i < count && files[i].data != file.data)
                i++;
            if (i == count)
                files[count++] = file;
        }
    }
    km_wire_close(out, opened);
}

static void put_services(km_buffer *out) {
    size_t opened = km_wire_open(out, RESPONSE_SERVICES);
    for (km_span files = all_files(), file; next_field(&files, SET_FILE, &file);)
        for (km_span rest = file, service; next_field(&rest, FILE_SERVICE, &service);) {
            km_span package = field_of(file, FILE_PACKAGE), name = field_of(service, NAME);
            size_t entry = km_wire_open(out, FIRST);
            km_wire_put_header(out, FIRST, package.len + 1 + name.len);
            km_buffer_append(out, package);
            km_buffer_append_byte(out, '.');
            km_buffer_append(out, name);
            km_wire_close(out, entry);
        }
    km_wire_close(out, opened);
}

static KM_RESULT put_answer(const km_field *query, km_buffer *out) {
    km_span file;
    switch (query->number) {
    case REQUEST_SERVICES:
        put_services(out);
        return KM_SUCCESS;
    case REQUEST_FILE:
        if (!find_file(query->bytes, &file))
            return km_fail(KM_NOT_FOUND, "there is no file '%.*s'", KM_SHOW(query->bytes));
        put_files(file, out);
        return KM_SUCCESS;
    case REQUEST_SYMBOL:
    case REQUEST_EXTENSION_NUMBERS:
        if (!find_symbol(query->bytes, &file))
            return km_fail(KM_NOT_FOUND, "there is no symbol '%.*s'", KM_SHOW(query->bytes));
        if (query->number == REQUEST_SYMBOL) {
            put_files(file, out);
        } else {
            size_t opened = km_wire_open(out, RESPONSE_EXTENSION_NUMBERS);
            km_wire_put_bytes(out, FIRST, query->bytes);
            km_wire_close(out, opened);
        }
        return KM_SUCCESS;
    case REQUEST_EXTENSION:
        return km_fail(KM_NOT_FOUND, "no message has extensions");
    default:
        return km_fail(KM_INVALID, "the reflection request asks for nothing");
    }
}

km_status km_grpc_reflect(km_span request, km_buffer *response) {
    km_field query = {0}, field;
    for (km_span rest = request; rest.len > 0;) {
        if (!km_wire_take(&rest, &field))
            return km_fail(KM_INVALID, "the reflection request is not well-formed protobuf");
        if (field.number != REQUEST_HOST)
            query = field;
    }
    km_wire_put_bytes(response, RESPONSE_HOST, field_of(request, REQUEST_HOST));
    km_wire_put_bytes(response, RESPONSE_REQUEST, request);
    km_status status = put_answer(&query, response);
    if (status.code != KM_OK) {
        size_t opened = km_wire_open(response, RESPONSE_ERROR);
        km_wire_put_number(response, FIRST, status.code);
        km_wire_put_bytes(response, SECOND, km_span_of(status.message));
        km_wire_close(response, opened);
    }
    return KM_SUCCESS;
}

static void started(km_grpc_call *grpc, const km_grpc_request *request) {
    (void)request;
    km_grpc_call_set_state(grpc, grpc);
}

static void progressed(void *grpc) {
    km_status status = KM_SUCCESS;
    km_span request;
    // One answer at a time: each can be a thousand times the size of its request.
    if (km_grpc_call_backlog(grpc) == 0 && km_grpc_call_peek(grpc, &request)) {
        KM_AUTO(km_buffer) response = {0};
        status = km_grpc_reflect(request, &response);
        if (status.code == KM_OK)
            km_grpc_call_send(grpc, km_buffer_span(&response));
        km_grpc_call_pop(grpc);
    } else if (km_grpc_call_draining(grpc) && !km_grpc_call_requests_ended(grpc)) {
        status = km_fail(KM_UNAVAILABLE, "the coordinator is shutting down");
    }
    if (status.code != KM_OK || km_grpc_call_requests_ended(grpc))
        km_grpc_call_finish(grpc, &status);
}

static void cancelled(void *grpc) {
    km_status status = KM_SUCCESS;
    km_grpc_call_finish(grpc, &status);
}

const km_grpc_handler km_grpc_reflection = {.max_message_bytes = MAX_REQUEST_BYTES,
                                            .streams_requests = true,
                                            .started = started,
                                            .progressed = progressed,
                                            .cancelled = cancelled};
