# The functions that build config protos and the classes that register themselves.

# A static library that is linked whole, since nothing refers to what registers itself.
function(_sconce_add_kept_library name)
  add_library(${name} STATIC ${ARGN})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_options(${name} INTERFACE "-Wl,--whole-archive,$<TARGET_FILE:${name}>,--no-whole-archive")
endfunction()

# sconce_add_proto(NAME PROTO FILE [PROTO_DEPS TARGET...])
#
# The C++ code of one config proto, with its comments for --help. It is imported and included by its
# path from the project's root. It may import Sconce's protos, and those of PROTO_DEPS.
function(sconce_add_proto name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" PROTO PROTO_DEPS)
  if(NOT arg_PROTO OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Usage: sconce_add_proto(NAME PROTO FILE [PROTO_DEPS TARGET...])")
  endif()
  get_filename_component(proto "${arg_PROTO}" ABSOLUTE)
  file(RELATIVE_PATH path "${PROJECT_SOURCE_DIR}" "${proto}")
  if(path MATCHES "^\\.\\./")
    message(FATAL_ERROR "${proto} must be inside the project's folder, ${PROJECT_SOURCE_DIR}.")
  endif()
  get_filename_component(sdk "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../.." ABSOLUTE)
  set(out "${CMAKE_CURRENT_BINARY_DIR}/${name}.generated")
  string(REGEX REPLACE "\\.proto$" "" stem "${path}")
  set(stem "${out}/${stem}")
  file(MAKE_DIRECTORY "${out}")
  add_custom_command(
    OUTPUT "${stem}.pb.h" "${stem}.pb.cc" "${stem}.comments.cc"
    COMMAND "${sdk}/libexec/protoc" "-I${PROJECT_SOURCE_DIR}" "-I${sdk}/include" "-I${sdk}/include/pinned"
      "--cpp_out=${out}" "--descriptor_set_out=${stem}.descriptors" --include_source_info "${path}"
    COMMAND "${CMAKE_COMMAND}" "-DSTEM=${stem}" -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/EmbedComments.cmake"
    DEPENDS "${proto}" "${sdk}/libexec/protoc" ${arg_PROTO_DEPS}
    COMMENT "Compiling ${path}"
    VERBATIM)
  _sconce_add_kept_library(${name} "${stem}.pb.cc" "${stem}.comments.cc")
  target_include_directories(${name} SYSTEM PUBLIC "${out}")
  target_link_libraries(${name} PUBLIC ${arg_PROTO_DEPS} Sconce::config)
endfunction()

# sconce_add_component(NAME PROTO FILE SOURCES FILE... LIBRARIES TARGET... [PROTO_DEPS TARGET...])
#
# A class that registers itself, with its config proto. The proto's library is NAME_proto.
function(sconce_add_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" PROTO "SOURCES;LIBRARIES;PROTO_DEPS")
  if(NOT arg_PROTO OR NOT arg_SOURCES OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR
      "Usage: sconce_add_component(NAME PROTO FILE SOURCES FILE... LIBRARIES TARGET... [PROTO_DEPS TARGET...])")
  endif()
  sconce_add_proto(${name}_proto PROTO "${arg_PROTO}" PROTO_DEPS ${arg_PROTO_DEPS})
  _sconce_add_kept_library(${name} ${arg_SOURCES})
  target_compile_options(${name} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-include${CMAKE_CURRENT_FUNCTION_LIST_DIR}/implicit_torch.inc>")
  target_link_libraries(${name} PUBLIC ${name}_proto ${arg_LIBRARIES} Sconce::registry)
endfunction()
