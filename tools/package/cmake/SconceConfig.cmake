# What find_package(Sconce) reads: the targets Sconce::NAME, and the functions of SconceProto.cmake.
#
# The targets use the project's own `torch` target if it has one, as from find_package(Torch), and
# otherwise the SDK's LibTorch.

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(Sconce_NOT_FOUND_MESSAGE "Sconce needs CMake 3.20 or later.")
elseif((CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12) OR
       (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 17))
  string(CONCAT Sconce_NOT_FOUND_MESSAGE "Sconce's headers need GCC 12 or Clang 17, or later, and "
    "${CMAKE_CXX_COMPILER} is version ${CMAKE_CXX_COMPILER_VERSION}.")
else()
  unset(Sconce_NOT_FOUND_MESSAGE)
endif()
if(Sconce_NOT_FOUND_MESSAGE)
  set(Sconce_FOUND FALSE)
  return()
endif()
if(TARGET Sconce::trainer)
  return()
endif()

cmake_policy(VERSION 3.20...3.25)
get_filename_component(Sconce_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

# What every target has. Abseil and Protobuf are prebuilt, and lay out some classes by NDEBUG and
# NDEBUG_SANITIZER. Their headers come by -I, so as to precede the older Protobuf among a wheel's.
# The SDK's libstdc++ is newer than the compiler's, and must precede the parts that wheels export.
add_library(Sconce::common INTERFACE IMPORTED)
set_target_properties(Sconce::common PROPERTIES
  INTERFACE_COMPILE_DEFINITIONS "NDEBUG;NDEBUG_SANITIZER;GLOG_USE_GLOG_EXPORT"
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_COMPILE_OPTIONS "-I${Sconce_PREFIX}/include/pinned"
  INTERFACE_INCLUDE_DIRECTORIES "${Sconce_PREFIX}/include"
  INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS}"
  INTERFACE_LINK_OPTIONS
    "-Wl,-rpath,${Sconce_PREFIX}/lib;-Wl,--push-state,--no-as-needed,${Sconce_PREFIX}/lib/libstdc++.so.6,--pop-state"
  COMPATIBLE_INTERFACE_STRING "ONE_ABSEIL_PER_PROGRAM;ONE_PROTOBUF_PER_PROGRAM"
  INTERFACE_ONE_ABSEIL_PER_PROGRAM "Sconce's"
  INTERFACE_ONE_PROTOBUF_PER_PROGRAM "Sconce's")

add_library(Sconce::libtorch INTERFACE IMPORTED)

# Declares Sconce::NAME. Each KEEP symbol holds on to an object file that registers a component.
function(_sconce_import name)
  cmake_parse_arguments(PARSE_ARGV 1 arg TORCH "" "MAIN;KEEP")
  add_library(Sconce::${name} STATIC IMPORTED)
  set_target_properties(Sconce::${name} PROPERTIES IMPORTED_LOCATION "${Sconce_PREFIX}/lib/libsconce.a")
  target_link_libraries(Sconce::${name} INTERFACE "${Sconce_PREFIX}/lib/sconce_${name}.ld")
  if(arg_TORCH)
    target_link_libraries(Sconce::${name} INTERFACE Sconce::libtorch)
  endif()
  list(TRANSFORM arg_KEEP PREPEND "-Wl,--undefined=")
  target_link_options(Sconce::${name} INTERFACE ${arg_KEEP})
  target_link_libraries(Sconce::${name} INTERFACE Sconce::common)
  foreach(library IN LISTS arg_MAIN)
    target_link_options(Sconce::${name} INTERFACE "${Sconce_PREFIX}/lib/lib${library}.a")
    target_sources(Sconce::${name} INTERFACE "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/empty.cc")
  endforeach()
endfunction()

function(_sconce_choose_libtorch)
  if(TARGET torch)
    if(Torch_VERSION AND NOT Torch_VERSION MATCHES "^${Sconce_LIBTORCH_VERSION}(\\.|$)")
      message(FATAL_ERROR "This Sconce SDK was built for LibTorch ${Sconce_LIBTORCH_VERSION}, but "
        "find_package(Torch) found ${Torch_VERSION} in ${Torch_DIR}. Leave that call out to use the "
        "SDK's LibTorch, or build the SDK with LIBTORCH_ROOT set to yours.")
    endif()
    target_link_libraries(Sconce::libtorch INTERFACE torch)
    return()
  endif()
  set(home "${Sconce_PREFIX}/libtorch")
  target_include_directories(Sconce::libtorch INTERFACE "${home}/include" "${home}/include/torch/csrc/api/include")
  foreach(name torch torch_cpu c10 c10_cuda)
    if(EXISTS "${home}/lib/lib${name}.so")
      target_link_libraries(Sconce::libtorch INTERFACE "${home}/lib/lib${name}.so")
    endif()
  endforeach()
  # Nothing refers to it, since it registers its kernels as it is loaded.
  if(EXISTS "${home}/lib/libtorch_cuda.so")
    target_link_options(Sconce::libtorch INTERFACE
      "-Wl,--push-state,--no-as-needed,${home}/lib/libtorch_cuda.so,--pop-state")
  endif()
endfunction()

# Makes CMake refuse any target that links both Sconce and the given one.
function(_sconce_conflict property target)
  if(TARGET ${target})
    get_target_property(real ${target} ALIASED_TARGET)
    if(real)
      set(target ${real})
    endif()
    set_target_properties(${target} PROPERTIES INTERFACE_${property} "another version")
  endif()
endfunction()

function(_sconce_refuse_second_copies)
  if(NOT absl_VERSION STREQUAL Sconce_ABSEIL_VERSION)
    _sconce_conflict(ONE_ABSEIL_PER_PROGRAM absl::config)
  endif()
  # Protobuf 35.1 also calls itself 7.35.1.
  if(NOT "${Protobuf_VERSION};${protobuf_VERSION}" MATCHES "(^|[.;])${Sconce_PROTOBUF_VERSION}([.;]|$)")
    _sconce_conflict(ONE_PROTOBUF_PER_PROGRAM protobuf::libprotobuf)
    _sconce_conflict(ONE_PROTOBUF_PER_PROGRAM protobuf::libprotobuf-lite)
  endif()
endfunction()

include("${CMAKE_CURRENT_LIST_DIR}/SconceTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/SconceProto.cmake")

# The project may find its other packages after this one.
cmake_language(DEFER CALL _sconce_choose_libtorch)
cmake_language(DEFER CALL _sconce_refuse_second_copies)
