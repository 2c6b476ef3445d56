#ifndef SCONCE_MODULES_CHILD_H_
#define SCONCE_MODULES_CHILD_H_

#include <torch/nn/module.h>

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "sconce/modules/tap.h"
#include "sconce/modules/tree/running_module.h"
#include "sconce/modules/tree/visit_tensors.h"

namespace sconce {
namespace internal {

using TensorFunction = std::function<at::Tensor(const at::Tensor&)>;

template <typename T>
concept MapsTensor = requires(T& module, const at::Tensor& input) {
  { module.forward(input) } -> std::convertible_to<at::Tensor>;
};

// One call of a child. Both functions return the tensors in its result.
struct BlockCall {
  std::vector<at::Tensor> inputs;
  std::function<std::vector<at::Tensor>()> first;
  // It outlives the call, and is null if the arguments would not.
  std::function<std::vector<at::Tensor>()> again;
};

// What a parent and its holders share, so that surgery reaches the holders.
struct ChildSlot {
  std::string name;
  std::shared_ptr<torch::nn::Module> module;
  // `module` as the holder's type. Null once another type has replaced it, and
  // then `stand_in` calls that.
  void* typed = nullptr;
  TensorFunction stand_in;
  void* (*cast)(torch::nn::Module&) = nullptr;
  bool maps_tensor = false;
  // If set, its result for the child's input is added to the child's.
  TensorFunction adapter;
  // If set, it makes each call, and returns tensors for the result.
  std::function<std::vector<at::Tensor>(const BlockCall&)> around_call;
  std::shared_ptr<TapPoint> tap_point = std::make_shared<TapPoint>();
};

}  // namespace internal

// Holds a child module for its parent. Calling it runs the child's `forward`
// and then its taps, and follows a replacement. `T` is the module's own type,
// such as torch::nn::LinearImpl.
template <typename T>
class Child {
 public:
  // Empty until assigned the result of Module::AddChild.
  Child() = default;
  explicit Child(std::shared_ptr<internal::ChildSlot> slot)
      : slot_(std::move(slot)) {}

  template <typename... Arguments>
  auto operator()(Arguments&&... arguments) const {
    TORCH_CHECK(slot_ != nullptr, "this Child was never assigned");
    const internal::RunningModule running(slot_->module.get());
    return slot_->tap_point->Call([&] {
      const auto pass = [&] {
        return Forward(std::forward<Arguments>(arguments)...);
      };
      if constexpr (!std::is_void_v<decltype(pass())>) {
        if (slot_->around_call) [[unlikely]] {
          return CallAsBlock(pass, arguments...);
        }
      }
      return pass();
    });
  }

  // These throw if the child was replaced by a module of another type.
  T& operator*() const {
    TORCH_CHECK(slot_ != nullptr, "this Child was never assigned");
    TORCH_CHECK(slot_->typed != nullptr, slot_->name, " was replaced by ",
                slot_->module->name(), ", which takes only one tensor");
    return *static_cast<T*>(slot_->typed);
  }
  T* operator->() const { return &**this; }

  explicit operator bool() const { return slot_ != nullptr; }

  // The present module, of whatever type. Null if never assigned.
  std::shared_ptr<torch::nn::Module> module() const {
    return slot_ == nullptr ? nullptr : slot_->module;
  }

 private:
  template <typename... Arguments>
  auto Forward(Arguments&&... arguments) const {
    if constexpr (internal::MapsTensor<T> &&
                  std::is_invocable_v<internal::TensorFunction, Arguments...>) {
      if (slot_->typed == nullptr) [[unlikely]] {
        return slot_->stand_in(arguments...);
      }
      if (slot_->adapter) [[unlikely]] {
        return (**this).forward(arguments...) + slot_->adapter(arguments...);
      }
    }
    return (**this).forward(std::forward<Arguments>(arguments)...);
  }

  template <typename Pass, typename... Arguments>
  auto CallAsBlock(const Pass& pass, const Arguments&... arguments) const {
    std::optional<decltype(pass())> result;
    internal::BlockCall call = {
        .first = [&] { return internal::TensorsIn(result.emplace(pass())); }};
    if constexpr (requires(T& module) {
                    requires(internal::kOutlivesCall<Arguments> && ...);
                    module.forward(arguments...);
                  }) {
      std::tuple<Arguments...> kept(arguments...);
      call.inputs = internal::TensorsIn(kept);
      call.again = [*this, arguments...] {
        auto repeated = Forward(arguments...);
        return internal::TensorsIn(repeated);
      };
    }
    const std::vector<at::Tensor> tensors = slot_->around_call(call);
    auto next = tensors.begin();
    internal::VisitTensors(
        "", result, [&](const std::string& /*name*/, at::Tensor& tensor) {
          tensor = *next++;
        });
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `first` has set it.
    return *std::move(result);
  }

  std::shared_ptr<internal::ChildSlot> slot_;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_CHILD_H_
