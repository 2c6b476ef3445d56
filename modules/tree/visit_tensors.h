#ifndef SCONCE_MODULES_TREE_VISIT_TENSORS_H_
#define SCONCE_MODULES_TREE_VISIT_TENSORS_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

#include "sconce/base/tensor_dict.h"

namespace sconce::internal {

template <typename T, template <typename...> typename Template>
inline constexpr bool kIsInstanceOf = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool kIsInstanceOf<Template<Arguments...>, Template> = true;

template <typename T>
concept TupleLike = requires { typename std::tuple_size<T>::type; };

// Calls `visit` with each tensor in `part`, which it may replace, and with
// `name` followed by "/KEY" or "/INDEX" for each container around the tensor.
template <typename Part, typename Visit>
void VisitTensors(const std::string& name, Part& part, const Visit& visit) {
  if constexpr (std::is_same_v<Part, at::Tensor>) {
    visit(name, part);
  } else if constexpr (std::is_same_v<Part, TensorDict>) {
    part.Transform([&](const std::string& key, at::Tensor tensor) {
      visit(name + "/" + key, tensor);
      return tensor;
    });
  } else if constexpr (kIsInstanceOf<Part, std::optional>) {
    if (part.has_value()) VisitTensors(name, *part, visit);
  } else if constexpr (kIsInstanceOf<Part, std::vector>) {
    if constexpr (std::is_class_v<typename Part::value_type>) {
      for (std::size_t i = 0; i < part.size(); ++i)
        VisitTensors(name + "/" + std::to_string(i), part[i], visit);
    }
  } else if constexpr (TupleLike<Part>) {
    std::size_t index = 0;
    std::apply(
        [&](auto&... items) {
          (VisitTensors(name + "/" + std::to_string(index++), items, visit),
           ...);
        },
        part);
  }
}

// Returns the tensors that VisitTensors reaches.
template <typename Part>
std::vector<at::Tensor> TensorsIn(Part& part) {
  std::vector<at::Tensor> tensors;
  VisitTensors("", part, [&](const std::string& /*name*/, at::Tensor& tensor) {
    tensors.push_back(tensor);
  });
  return tensors;
}

// Whether a copy of a `T` stays valid after the call that it was passed to.
template <typename T>
inline constexpr bool kOutlivesCall =
    std::is_arithmetic_v<T> || std::is_enum_v<T> ||
    std::is_same_v<T, at::Tensor> || std::is_same_v<T, TensorDict> ||
    std::is_same_v<T, std::string> || std::is_same_v<T, std::nullopt_t> ||
    requires { requires T::kOwnsItsValues; };
template <typename T>
inline constexpr bool kOutlivesCall<std::optional<T>> = kOutlivesCall<T>;
template <typename T>
inline constexpr bool kOutlivesCall<std::vector<T>> = kOutlivesCall<T>;
template <typename... Ts>
inline constexpr bool kOutlivesCall<std::tuple<Ts...>> =
    (kOutlivesCall<Ts> && ...);
template <typename A, typename B>
inline constexpr bool kOutlivesCall<std::pair<A, B>> =
    kOutlivesCall<std::tuple<A, B>>;

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_VISIT_TENSORS_H_
