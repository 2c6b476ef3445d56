#include "sconce/config/schema/value.h"

#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <type_traits>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/terminal_text.h"

namespace sconce {
namespace {

template <typename Floating>
std::string FloatingText(Floating value) {
  if (std::isnan(value)) return "nan";
  const Floating size = std::abs(value);
  const bool fixed =
      size == 0 || (size >= static_cast<Floating>(1e-4) && size < 1e15);
  std::array<char, 48> digits = {};
  const auto written = std::to_chars(
      digits.data(), digits.data() + digits.size(), value,
      fixed ? std::chars_format::fixed : std::chars_format::scientific);
  return {digits.data(), written.ptr};
}

std::string Quoted(std::string_view text, bool keep_utf8) {
  std::string quoted = LeadingLinkDollars(text) > 0 ? "\"$" : "\"";
  for (const char c : text) {
    if (c == '\'' || (keep_utf8 && !absl::ascii_isascii(c))) {
      quoted += c;
    } else {
      quoted += absl::CEscape(std::string_view(&c, 1));
    }
  }
  // A path may hold bytes that are not UTF-8.
  return internal::EscapeForTerminal(quoted) + '"';
}

// The zero of the field's type.
Scalar ZeroOf(const FieldDescriptor& field) {
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT64:
      return std::int64_t{0};
    case FieldDescriptor::CPPTYPE_UINT32:
      return std::uint32_t{0};
    case FieldDescriptor::CPPTYPE_UINT64:
      return std::uint64_t{0};
    case FieldDescriptor::CPPTYPE_FLOAT:
      return 0.0F;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return 0.0;
    case FieldDescriptor::CPPTYPE_BOOL:
      return false;
    case FieldDescriptor::CPPTYPE_STRING:
      return std::string();
    case FieldDescriptor::CPPTYPE_ENUM:
      return field.enum_type()->value(0)->number();
    default:
      return std::int32_t{0};
  }
}

}  // namespace

// Reflection has one method for each type: CASE(its enumerator, the suffix of
// its methods, its type in Scalar).
#define SCONCE_FOR_EACH_SCALAR_TYPE(CASE) \
  CASE(INT32, Int32, std::int32_t)        \
  CASE(INT64, Int64, std::int64_t)        \
  CASE(UINT32, UInt32, std::uint32_t)     \
  CASE(UINT64, UInt64, std::uint64_t)     \
  CASE(FLOAT, Float, float)               \
  CASE(DOUBLE, Double, double)            \
  CASE(BOOL, Bool, bool)                  \
  CASE(ENUM, EnumValue, std::int32_t)     \
  CASE(STRING, String, std::string)

Scalar GetScalar(const Message& parent, const FieldDescriptor& field,
                 int index) {
  const Reflection& reflection = *parent.GetReflection();
#define SCONCE_GET(TYPE, Suffix, Type)                  \
  case FieldDescriptor::CPPTYPE_##TYPE:                 \
    return index == kWholeField                         \
               ? reflection.Get##Suffix(parent, &field) \
               : reflection.GetRepeated##Suffix(parent, &field, index);
  switch (field.cpp_type()) {
    SCONCE_FOR_EACH_SCALAR_TYPE(SCONCE_GET)
    case FieldDescriptor::CPPTYPE_MESSAGE:
      break;
  }
#undef SCONCE_GET
  return {};
}

void SetScalar(Message& parent, const FieldDescriptor& field, int index,
               const Scalar& value) {
  const Reflection& reflection = *parent.GetReflection();
#define SCONCE_SET(TYPE, Suffix, Type)                                \
  case FieldDescriptor::CPPTYPE_##TYPE:                               \
    if (!field.is_repeated()) {                                       \
      reflection.Set##Suffix(&parent, &field, std::get<Type>(value)); \
    } else if (index == kWholeField) {                                \
      reflection.Add##Suffix(&parent, &field, std::get<Type>(value)); \
    } else {                                                          \
      reflection.SetRepeated##Suffix(&parent, &field, index,          \
                                     std::get<Type>(value));          \
    }                                                                 \
    break;
  switch (field.cpp_type()) {
    SCONCE_FOR_EACH_SCALAR_TYPE(SCONCE_SET)
    case FieldDescriptor::CPPTYPE_MESSAGE:
      break;
  }
#undef SCONCE_SET
}

#undef SCONCE_FOR_EACH_SCALAR_TYPE

const Message& GetMessage(const Message& parent, const FieldDescriptor& field,
                          int index) {
  const Reflection& reflection = *parent.GetReflection();
  return index == kWholeField
             ? reflection.GetMessage(parent, &field)
             : reflection.GetRepeatedMessage(parent, &field, index);
}

Message& MutableMessage(Message& parent, const FieldDescriptor& field,
                        int index) {
  const Reflection& reflection = *parent.GetReflection();
  if (!field.is_repeated()) return *reflection.MutableMessage(&parent, &field);
  return index == kWholeField
             ? *reflection.AddMessage(&parent, &field)
             : *reflection.MutableRepeatedMessage(&parent, &field, index);
}

int AppendItem(Message& parent, const FieldDescriptor& field) {
  if (field.message_type() != nullptr) {
    MutableMessage(parent, field);
  } else {
    SetScalar(parent, field, kWholeField, ZeroOf(field));
  }
  return parent.GetReflection()->FieldSize(parent, &field) - 1;
}

std::string ScalarText(const Scalar& value, const FieldDescriptor& field) {
  if (field.enum_type() != nullptr) {
    const auto* named =
        field.enum_type()->FindValueByNumber(std::get<std::int32_t>(value));
    if (named != nullptr) return std::string(named->name());
  }
  return std::visit(
      [&]<typename T>(const T& held) -> std::string {
        if constexpr (std::is_same_v<T, std::string>) {
          return Quoted(held, field.type() != FieldDescriptor::TYPE_BYTES);
        } else if constexpr (std::is_same_v<T, bool>) {
          return held ? "true" : "false";
        } else if constexpr (std::is_floating_point_v<T>) {
          return FloatingText(held);
        } else {
          return absl::StrCat(held);
        }
      },
      value);
}

std::string KeyText(const Message& entry) {
  const FieldDescriptor& field = *entry.GetDescriptor()->map_key();
  const Scalar key = GetScalar(entry, field);
  return IsString(field) ? std::get<std::string>(key) : ScalarText(key, field);
}

std::map<std::string, int> IndexByKey(const Message& parent,
                                      const FieldDescriptor& map) {
  std::map<std::string, int> indices;
  for (int i = 0; i < parent.GetReflection()->FieldSize(parent, &map); ++i) {
    indices[KeyText(GetMessage(parent, map, i))] = i;
  }
  return indices;
}

std::vector<int> ValueIndices(const Message& parent,
                              const FieldDescriptor& field) {
  if (!field.is_repeated()) return {kWholeField};
  std::vector<int> indices;
  if (field.is_map()) {
    for (const auto& [key, index] : IndexByKey(parent, field)) {
      indices.push_back(index);
    }
  } else {
    indices.resize(parent.GetReflection()->FieldSize(parent, &field));
    std::iota(indices.begin(), indices.end(), 0);
  }
  return indices;
}

int LeadingLinkDollars(std::string_view text) {
  const size_t brace = text.find_first_not_of('$');
  const bool braced = brace != std::string_view::npos && text[brace] == '{' &&
                      text.find('}') == text.size() - 1;
  return braced ? static_cast<int>(brace) : 0;
}

}  // namespace sconce
