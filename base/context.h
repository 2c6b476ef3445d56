#ifndef SCONCE_BASE_CONTEXT_H_
#define SCONCE_BASE_CONTEXT_H_

#include <string_view>
#include <utility>

#include "sconce/base/status.h"

namespace sconce::internal {

// Calls `work`. What that throws is thrown on as a StatusError, with "CONTEXT:
// " before its message.
template <typename Work>
void InContext(std::string_view context, Work&& work) {
  OrThrow(WithContext(CatchAsStatus(std::forward<Work>(work)), context));
}

}  // namespace sconce::internal

#endif  // SCONCE_BASE_CONTEXT_H_
