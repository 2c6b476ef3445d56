// The border between Status, for what a user can cause or fix, and the
// exceptions that tensor code and constructors throw.

#ifndef SCONCE_BASE_STATUS_H_
#define SCONCE_BASE_STATUS_H_

#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"  // IWYU pragma: export
#include "absl/status/statusor.h"

namespace sconce {

// Carries a Status through code that cannot return one.
class StatusError : public std::runtime_error {
 public:
  explicit StatusError(absl::Status status);
  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

inline void OrThrow(const absl::Status& status) {
  if (!status.ok()) throw StatusError(status);
}

template <typename T>
T OrThrow(absl::StatusOr<T> result) {
  OrThrow(result.status());
  return *std::move(result);
}

// Describes the exception being handled, without a stack trace. Call it only
// inside a `catch`.
absl::Status CurrentExceptionAsStatus();

// Calls `function`, which returns void, Status or StatusOr, and turns whatever
// it throws into an error.
template <typename Function>
auto CatchAsStatus(Function&& function) {
  using Returned = std::invoke_result_t<Function>;
  using Result =
      std::conditional_t<std::is_void_v<Returned>, absl::Status, Returned>;
  try {
    if constexpr (std::is_void_v<Returned>) {
      std::forward<Function>(function)();
      return Result();
    } else {
      return Result(std::forward<Function>(function)());
    }
  } catch (...) {
    return Result(CurrentExceptionAsStatus());
  }
}

// Returns `status` with "CONTEXT: " before its message. OK stays OK.
absl::Status WithContext(const absl::Status& status, std::string_view context);

}  // namespace sconce

#endif  // SCONCE_BASE_STATUS_H_
