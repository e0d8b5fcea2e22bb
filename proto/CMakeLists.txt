# C bindings for every .proto file. They are made from copies that add protobuf-c's options, so that the files which
# users compile import nothing of protobuf-c. Keymill's own messages get the short prefix Pb.
find_program(PROTOC protoc REQUIRED)
find_path(PROTOBUF_C_PROTO_DIR protobuf-c/protobuf-c.proto PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH REQUIRED)
file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.proto)

set(copies)
set(generated)
foreach(proto ${protos})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${proto}")
    file(READ "${proto}" text)
    string(APPEND text "import \"protobuf-c/protobuf-c.proto\";\noption (pb_c_file).const_strings = true;\n"
                       "option (pb_c_file).gen_pack_helpers = false;\n")
    if(proto MATCHES "^keymill/")
        string(APPEND text "option (pb_c_file).c_package = \"pb\";\n")
    endif()
    set(copy "${CMAKE_CURRENT_BINARY_DIR}/source/${proto}")
    file(WRITE "${copy}.new" "${text}")
    file(COPY_FILE "${copy}.new" "${copy}" ONLY_IF_DIFFERENT)
    list(APPEND copies "${copy}")
    string(REGEX REPLACE "\\.proto$" "" stem "${CMAKE_CURRENT_BINARY_DIR}/${proto}")
    list(APPEND generated "${stem}.pb-c.c" "${stem}.pb-c.h")
endforeach()

add_custom_command(OUTPUT ${generated} DEPENDS ${copies} VERBATIM
                   COMMAND "${PROTOC}" -I source -I "${PROTOBUF_C_PROTO_DIR}" --c_out=. ${protos})

# What gRPC reflection serves: the descriptors of the files as users get them, comments included.
set(served keymill/v1/keymill.proto grpc/health/v1/health.proto grpc/reflection/v1alpha/reflection.proto)
set(descriptors "${CMAKE_CURRENT_BINARY_DIR}/descriptors")
add_custom_command(OUTPUT "${descriptors}.c" DEPENDS ${protos} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}" VERBATIM
                   COMMAND "${PROTOC}" -I . --include_imports --include_source_info -o "${descriptors}.binpb" ${served}
                   COMMAND "${CMAKE_COMMAND}" "-DINPUT=${descriptors}.binpb" "-DOUTPUT=${descriptors}.c"
                           -DNAME=km_descriptor_set -P "${PROJECT_SOURCE_DIR}/cmake/embed.cmake")

add_library(km_proto STATIC ${generated} "${descriptors}.c")
target_include_directories(km_proto SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(km_proto PUBLIC PkgConfig::protobuf_c)
