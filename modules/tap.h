#ifndef SCONCE_MODULES_TAP_H_
#define SCONCE_MODULES_TAP_H_

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "sconce/base/tensor_dict.h"
#include "sconce/modules/tree/visit_tensors.h"

namespace sconce {

// Intercepts each tensor in a result. `name` is the tapped point's, followed by
// "/KEY" or "/INDEX" when the result is a TensorDict, tuple or vector. Either
// function may be empty, and may assign another tensor to change what flows on.
struct Tap {
  using Function = std::function<void(std::string_view name, at::Tensor&)>;

  Function on_result;
  // Runs during the backward pass, perhaps on another thread.
  Function on_gradient;
};

// A place where results can be tapped. Idle, it costs one branch. Taps are
// added through a Monitor. Not safe to change while another thread passes
// results.
class TapPoint {
 public:
  // Runs the taps on `result`. Parts that are not tensors pass untouched.
  template <typename Result>
  void Pass(Result& result) const {
    if (!taps_.empty()) [[unlikely]] {
      internal::VisitTensors(
          "", result, [this](const std::string& suffix, at::Tensor& tensor) {
            PassTensor(suffix, tensor);
          });
    }
  }

  // Returns the result of `function`, if it has one, after the taps.
  template <typename Function>
  auto Call(Function&& function) const {
    if constexpr (std::is_void_v<std::invoke_result_t<Function>>) {
      std::forward<Function>(function)();
    } else {
      auto result = std::forward<Function>(function)();
      Pass(result);
      return result;
    }
  }

  bool idle() const { return taps_.empty(); }

 private:
  friend class Monitor;
  friend class TapHandle;

  struct Attached {
    std::string name;
    std::shared_ptr<const Tap> tap;
  };

  void PassTensor(const std::string& suffix, at::Tensor& tensor) const;

  std::vector<Attached> taps_;
};

// Returns `function` with its results passed through `point`. Copies of what is
// returned share the one function.
template <typename Function>
auto PassThrough(std::shared_ptr<TapPoint> point, Function function) {
  return [point = std::move(point),
          shared = std::make_shared<Function>(std::move(function))](
             auto&&... arguments) {
    return point->Call([&] {
      return std::invoke(*shared,
                         std::forward<decltype(arguments)>(arguments)...);
    });
  };
}

}  // namespace sconce

#endif  // SCONCE_MODULES_TAP_H_
