// glog's LOG and CHECK. LibTorch defines macros of the same names and the later
// definition wins in silence, so include this header, never glog's own.

#ifndef SCONCE_BASE_LOGGING_H_
#define SCONCE_BASE_LOGGING_H_

// clang-format off
#include <c10/util/Logging.h>
#include <glog/logging.h>  // IWYU pragma: export
// clang-format on

#endif  // SCONCE_BASE_LOGGING_H_
