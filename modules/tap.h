#ifndef SCONCE_MODULES_TAP_H_
#define SCONCE_MODULES_TAP_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "sconce/base/tensor_dict.h"

namespace sconce {
namespace internal {

template <typename T, template <typename...> typename Template>
inline constexpr bool kIsInstanceOf = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool kIsInstanceOf<Template<Arguments...>, Template> = true;

template <typename T>
concept TupleLike = requires { typename std::tuple_size<T>::type; };

}  // namespace internal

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
      PassPart("", result);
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

  static std::string Suffix(const std::string& outer, std::size_t index) {
    return outer + "/" + std::to_string(index);
  }

  template <typename Part>
  void PassPart(const std::string& suffix, Part& part) const {
    if constexpr (std::is_same_v<Part, at::Tensor>) {
      PassTensor(suffix, part);
    } else if constexpr (std::is_same_v<Part, TensorDict>) {
      part.Transform([&](const std::string& key, at::Tensor tensor) {
        PassTensor(suffix + "/" + key, tensor);
        return tensor;
      });
    } else if constexpr (internal::kIsInstanceOf<Part, std::optional>) {
      if (part.has_value()) PassPart(suffix, *part);
    } else if constexpr (internal::kIsInstanceOf<Part, std::vector>) {
      if constexpr (std::is_class_v<typename Part::value_type>) {
        for (std::size_t i = 0; i < part.size(); ++i) {
          PassPart(Suffix(suffix, i), part[i]);
        }
      }
    } else if constexpr (internal::TupleLike<Part>) {
      std::size_t index = 0;
      std::apply(
          [&](auto&... items) {
            (PassPart(Suffix(suffix, index++), items), ...);
          },
          part);
    }
  }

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
