cmake_minimum_required(VERSION 3.20)
project(hello CXX)

find_package(Sconce REQUIRED)

add_executable(hello hello.cc)
target_link_libraries(hello PRIVATE Sconce::trainer)
