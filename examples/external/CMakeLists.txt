# Some of BUILD.bazel's targets, built with CMake against Sconce's SDK.

cmake_minimum_required(VERSION 3.20)
project(acme CXX)

find_package(Sconce REQUIRED)

sconce_add_component(gated PROTO gated.proto SOURCES gated.cc LIBRARIES Sconce::modules)

# Sconce's `train`, with the model above.
add_executable(train)
target_link_libraries(train PRIVATE gated Sconce::train_main)

sconce_add_proto(shape_proto PROTO shape.proto)

add_executable(config_alone config_alone.cc)
target_link_libraries(config_alone PRIVATE shape_proto Sconce::config)
