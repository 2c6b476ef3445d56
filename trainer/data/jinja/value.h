// The values of a template, which behave as Python's do. Errors are thrown.

#ifndef SCONCE_TRAINER_DATA_JINJA_VALUE_H_
#define SCONCE_TRAINER_DATA_JINJA_VALUE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"

namespace sconce::internal::jinja {

inline constexpr std::size_t kMostValueBytes = 64 << 20;
inline constexpr int kMostDepth = 100;

template <typename... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  throw std::runtime_error(absl::StrCat(parts...));
}

// Copies share their content. It is undefined by default.
class Value {
 public:
  using List = std::vector<Value>;
  using Dict = std::vector<std::pair<std::string, Value>>;
  // What `namespace()` makes is the only value that can change.
  struct Namespace {
    std::shared_ptr<Dict> entries;
  };

  Value() = default;
  // NOLINTBEGIN(google-explicit-constructor): templates are full of literals.
  Value(std::nullptr_t none) : data_(none) {}
  Value(bool flag) : data_(flag) {}
  Value(std::int64_t number) : data_(number) {}
  Value(double number) : data_(number) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(std::string text);
  Value(List items);
  Value(Dict entries);
  Value(Namespace space) : data_(std::move(space)) {}
  // NOLINTEND(google-explicit-constructor)
  static Value Of(const nlohmann::ordered_json& json);

  bool is_defined() const { return data_.index() != 0; }
  bool is_none() const { return std::holds_alternative<std::nullptr_t>(data_); }
  bool is_bool() const { return std::holds_alternative<bool>(data_); }
  bool is_whole() const {
    return is_bool() || std::holds_alternative<std::int64_t>(data_);
  }
  bool is_number() const {
    return is_whole() || std::holds_alternative<double>(data_);
  }
  // These return null for another type.
  const std::string* text() const { return Shared<std::string>(); }
  const List* list() const { return Shared<List>(); }
  const Dict* dict() const { return Shared<Dict>(); }
  Dict* space() const;

  // These throw for another type.
  std::int64_t Whole() const;
  double Real() const;
  const std::string& Text() const;

  bool IsTrue() const;
  // Returns what a loop goes through: items, keys or characters.
  List Items() const;
  // It is undefined if there is no such item.
  Value At(const Value& key) const;
  // They are Python's str and json.dumps.
  std::string Printed() const;
  std::string AsJson(int indent = -1, int level = 0) const;

  // It is about the bytes that it would take without sharing.
  std::size_t weight() const { return weight_; }

  friend bool operator==(const Value& a, const Value& b);

 private:
  template <typename T>
  const T* Shared() const {
    const auto* const held = std::get_if<std::shared_ptr<const T>>(&data_);
    return held == nullptr ? nullptr : held->get();
  }
  void Hold(const Value& part, std::size_t more);
  std::string Quoted() const;

  std::variant<std::monostate, std::nullptr_t, bool, std::int64_t, double,
               std::shared_ptr<const std::string>, std::shared_ptr<const List>,
               std::shared_ptr<const Dict>, Namespace>
      data_;
  std::size_t weight_ = sizeof(data_);
  int depth_ = 0;
};

// Replaces or adds an entry.
void Set(Value::Dict& entries, const std::string& key, Value value);

// Throws if a value of so many bytes would pass the limit.
void CheckSize(double bytes);

}  // namespace sconce::internal::jinja

#endif  // SCONCE_TRAINER_DATA_JINJA_VALUE_H_
