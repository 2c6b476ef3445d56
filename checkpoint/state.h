#ifndef SCONCE_CHECKPOINT_STATE_H_
#define SCONCE_CHECKPOINT_STATE_H_

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/assign.h"       // IWYU pragma: export
#include "sconce/checkpoint/formats/tensor_file.h"  // IWYU pragma: export
#include "sconce/checkpoint/state_codec.h"          // IWYU pragma: export

namespace sconce {

// A registry names variables to save and restore, bit for bit:
//
//   state.Add("patience", &patience_);
//
// A variable is a tensor, TensorDict, bool, integer, float, double, string,
// std::mt19937 or std::mt19937_64, a type given to `RegisterStateConverters`,
// or a std::vector or std::optional of any of these.
//
// A registry is a handle: its copies and scopes share one table. It is not safe
// to use from several threads.
class StateRegistry {
 public:
  StateRegistry();

  // Returns a view whose names are stored as "PREFIX/name".
  StateRegistry Scope(std::string_view prefix) const;

  // `variable` must outlive the last `Capture` or `Restore`. A name that is
  // empty, taken or has a '[' in it is an error, which `status`, `Capture` and
  // `Restore` return.
  template <typename T>
  void Add(std::string_view name, T* variable);

  // Does the same through two functions. `get()` returns one of the types
  // above; `set` takes it, and returns void, or a Status to refuse it.
  template <typename Get, typename Set>
  void Add(std::string_view name, Get get, Set set);

  // Returns the first mistake among all the calls of `Add`.
  absl::Status status() const;

  // Returns the values in this scope. Tensors are shared with the variables,
  // not copied: a store's save does that.
  absl::StatusOr<TensorFile> Capture() const;

  // Checks and converts every value before it changes any. Should a `set` then
  // refuse, those called before it are given their former values again. An
  // empty value is restored like any other, at either strictness.
  //
  // A tensor takes the saved shape and type, or becomes undefined, in new
  // memory on the device of the tensor that it replaces. A leaf that requires
  // gradients keeps its identity and type, so an optimizer still holds it.
  absl::StatusOr<LoadReport> Restore(
      const TensorFile& file, Strictness strictness = Strictness::kStrict);

 private:
  using Source = state_internal::Source;
  // Puts a decoded value in its place. It is called once at most.
  using Assignment = std::function<void()>;

  struct Entry {
    absl::Status (*check)() = nullptr;
    std::function<void(const std::string& name, TensorFile& out)> encode;
    std::function<Assignment(const Source& in)> decode;
    bool may_refuse = false;
  };
  struct Table;

  template <typename T>
  static void Assign(T& variable, T& value) {
    variable = std::move(value);
  }
  static void Assign(at::Tensor& variable, at::Tensor& value);
  static void Assign(TensorDict& variable, TensorDict& value);
  static void Assign(std::vector<at::Tensor>& variable,
                     std::vector<at::Tensor>& value);

  void AddEntry(std::string_view name, Entry entry);
  void Reject(std::string_view name, std::string_view cause);

  std::shared_ptr<Table> table_;
  std::string prefix_;
};

template <typename T>
void StateRegistry::Add(std::string_view name, T* variable) {
  using Codec = state_internal::Codec<T>;
  if (variable == nullptr) {
    Reject(name, "the pointer is null");
    return;
  }
  Entry entry = {.check = &Codec::Check};
  entry.encode = [variable](const std::string& key, TensorFile& out) {
    Codec::Encode(*variable, key, out);
  };
  entry.decode = [variable](const Source& in) -> Assignment {
    auto value = std::make_shared<T>(Codec::Decode(in, variable));
    return [variable, value] { Assign(*variable, *value); };
  };
  AddEntry(name, std::move(entry));
}

template <typename Get, typename Set>
void StateRegistry::Add(std::string_view name, Get get, Set set) {
  using T = std::remove_cvref_t<std::invoke_result_t<Get>>;
  using Codec = state_internal::Codec<T>;
  Entry entry = {.check = &Codec::Check, .may_refuse = true};
  entry.encode = [get](const std::string& key, TensorFile& out) {
    Codec::Encode(get(), key, out);
  };
  entry.decode = [get, set](const Source& in) -> Assignment {
    const T& current = get();
    auto value = std::make_shared<T>(Codec::Decode(in, &current));
    return [set, value] {
      if constexpr (std::is_void_v<std::invoke_result_t<Set, T>>) {
        set(std::move(*value));
      } else {
        OrThrow(absl::Status(set(std::move(*value))));
      }
    };
  };
  AddEntry(name, std::move(entry));
}

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_STATE_H_
