// These codecs turn a value of each type into entries of a TensorFile. Users
// need only `RegisterStateConverters`; the rest serves state.h.

#ifndef SCONCE_CHECKPOINT_STATE_CODEC_H_
#define SCONCE_CHECKPOINT_STATE_CODEC_H_

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/status.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/formats/tensor_file.h"

namespace sconce {
namespace state_internal {

// A source is the entries of `file` for one value. All decoding throws
// StatusError.
struct Source {
  const TensorFile& file;
  std::string name;

  [[noreturn]] void Fail(std::string_view cause) const;
};

std::string ItemName(const std::string& name, std::size_t index);
// Returns the names of the whole values in `file`, sorted.
std::vector<std::string> ValueNames(const TensorFile& file);

void EncodeLength(std::size_t length, const std::string& name, TensorFile& out);
std::size_t DecodeLength(const Source& in);

// Writes a scalar when `length` is empty.
void EncodeNumbers(const void* data, at::ScalarType type,
                   std::optional<std::size_t> length, const std::string& name,
                   TensorFile& out);
// Returns a contiguous tensor on the CPU.
at::Tensor DecodeNumbers(const Source& in, at::ScalarType type, int dimensions);

// Each codec has these three functions. `Check` fails for a type that cannot be
// saved. `current`, the value about to be replaced, may be null.
template <typename T>
struct Codec;

#define SCONCE_DECLARE_STATE_CODEC(...)                             \
  template <>                                                       \
  struct Codec<__VA_ARGS__> {                                       \
    using Value = __VA_ARGS__;                                      \
    static absl::Status Check() { return absl::OkStatus(); }        \
    static void Encode(const Value& value, const std::string& name, \
                       TensorFile& out);                            \
    static Value Decode(const Source& in, const Value* current);    \
  }
SCONCE_DECLARE_STATE_CODEC(at::Tensor);
SCONCE_DECLARE_STATE_CODEC(TensorDict);
SCONCE_DECLARE_STATE_CODEC(std::string);
SCONCE_DECLARE_STATE_CODEC(std::mt19937);
SCONCE_DECLARE_STATE_CODEC(std::mt19937_64);
#undef SCONCE_DECLARE_STATE_CODEC

template <typename T>
concept Number = (std::is_integral_v<T> && sizeof(T) <= 8) ||
                 std::is_same_v<T, float> || std::is_same_v<T, double>;

// Integers of every width are stored in 64 bits.
template <Number T>
using Stored = std::conditional_t<
    std::is_floating_point_v<T>, T,
    std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, std::int64_t>>;

template <Number T>
constexpr at::ScalarType kStoredType =
    std::is_same_v<T, bool> ? at::kBool
                            : c10::CppTypeToScalarType<Stored<T>>::value;

template <Number T>
T NumberAt(const Source& in, const at::Tensor& numbers, std::size_t index) {
  const auto stored =
      static_cast<const Stored<T>*>(numbers.const_data_ptr())[index];
  const auto value = static_cast<T>(stored);
  if constexpr (std::is_integral_v<T>) {
    if (static_cast<Stored<T>>(value) != stored) {
      in.Fail(std::to_string(stored) + " does not fit the variable's type");
    }
  }
  return value;
}

template <Number T>
struct Codec<T> {
  static absl::Status Check() { return absl::OkStatus(); }
  static void Encode(T value, const std::string& name, TensorFile& out) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8_t is a number.
    const auto stored = static_cast<Stored<T>>(value);
    EncodeNumbers(&stored, kStoredType<T>, std::nullopt, name, out);
  }
  static T Decode(const Source& in, const T* /*current*/) {
    return NumberAt<T>(in, DecodeNumbers(in, kStoredType<T>, 0), 0);
  }
};

template <typename T>
struct Codec<std::vector<T>> {
  static absl::Status Check() { return Codec<T>::Check(); }

  static void Encode(const std::vector<T>& values, const std::string& name,
                     TensorFile& out) {
    if constexpr (Number<T>) {
      const std::vector<Stored<T>> stored(values.begin(), values.end());
      EncodeNumbers(stored.data(), kStoredType<T>, stored.size(), name, out);
    } else {
      EncodeLength(values.size(), name, out);
      for (std::size_t i = 0; i < values.size(); ++i) {
        Codec<T>::Encode(values[i], ItemName(name, i), out);
      }
    }
  }

  static std::vector<T> Decode(const Source& in,
                               const std::vector<T>* current) {
    std::vector<T> values;
    if constexpr (Number<T>) {
      const at::Tensor numbers = DecodeNumbers(in, kStoredType<T>, 1);
      values.resize(numbers.numel());
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = NumberAt<T>(in, numbers, i);
      }
    } else {
      for (std::size_t i = 0, length = DecodeLength(in); i < length; ++i) {
        // Items beyond the present ones follow the last to its device.
        const T* like = current == nullptr || current->empty()
                            ? nullptr
                            : &(*current)[std::min(i, current->size() - 1)];
        values.push_back(
            Codec<T>::Decode({in.file, ItemName(in.name, i)}, like));
      }
    }
    return values;
  }
};

template <typename T>
struct Codec<std::optional<T>> {
  static absl::Status Check() { return Codec<T>::Check(); }

  static void Encode(const std::optional<T>& value, const std::string& name,
                     TensorFile& out) {
    EncodeLength(value ? 1 : 0, name, out);
    if (value) Codec<T>::Encode(*value, ItemName(name, 0), out);
  }

  static std::optional<T> Decode(const Source& in,
                                 const std::optional<T>* current) {
    const std::size_t length = DecodeLength(in);
    if (length == 0) return std::nullopt;
    if (length > 1) in.Fail("holds a list, not an optional value");
    return Codec<T>::Decode(
        {in.file, ItemName(in.name, 0)},
        current != nullptr && current->has_value() ? &**current : nullptr);
  }
};

template <typename T>
struct Converters {
  std::function<void(const T&, const std::string&, TensorFile&)> encode;
  std::function<T(const Source&, const T*)> decode;
};

// These keep `Converters<T>` by type, and are safe to call from several
// threads.
void SetConverters(const std::type_info& type,
                   std::shared_ptr<const void> converters);
absl::StatusOr<std::shared_ptr<const void>> FindConverters(
    const std::type_info& type);

// This codec serves every other type.
template <typename T>
struct Codec {
  static absl::Status Check() { return FindConverters(typeid(T)).status(); }
  static void Encode(const T& value, const std::string& name, TensorFile& out) {
    Find()->encode(value, name, out);
  }
  static T Decode(const Source& in, const T* current) {
    return Find()->decode(in, current);
  }

 private:
  static std::shared_ptr<const Converters<T>> Find() {
    return std::static_pointer_cast<const Converters<T>>(
        OrThrow(FindConverters(typeid(T))));
  }
};

}  // namespace state_internal

// Lets any object of type T be state, without a change to its class. `to` takes
// a `const T&` and returns any type that can be state, often a TensorDict.
// `from` takes that and returns a T, or a StatusOr<T> to refuse it. A later
// registration replaces an earlier one. Returns true, to initialize a static.
template <typename T, typename To, typename From>
bool RegisterStateConverters(To to, From from) {
  using Saved = std::remove_cvref_t<std::invoke_result_t<To, const T&>>;
  using SavedCodec = state_internal::Codec<Saved>;
  static_assert(!std::is_same_v<Saved, T>, "`to` must return another type");
  auto converters = std::make_shared<state_internal::Converters<T>>();
  converters->encode = [to](const T& value, const std::string& name,
                            TensorFile& out) {
    SavedCodec::Encode(std::invoke(to, value), name, out);
  };
  converters->decode = [to, from](const state_internal::Source& in,
                                  const T* current) -> T {
    std::optional<Saved> like;
    if (current != nullptr) like.emplace(std::invoke(to, *current));
    Saved saved = SavedCodec::Decode(in, like ? &*like : nullptr);
    absl::StatusOr<T> value = CatchAsStatus([&]() -> absl::StatusOr<T> {
      return std::invoke(from, std::move(saved));
    });
    if (!value.ok()) in.Fail(value.status().message());
    return *std::move(value);
  };
  state_internal::SetConverters(typeid(T), std::move(converters));
  return true;
}

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_STATE_CODEC_H_
