#include "sconce/config/parse/scalar_parser.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <string>
#include <system_error>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "sconce/base/utf8.h"
#include "sconce/config/schema/spelling.h"
#include "sconce/config/schema/spellings.pb.h"

namespace sconce {
namespace {

using config_internal::also;
using config_internal::takes_bool;
using config_internal::takes_infinity;

absl::Status Expected(std::string_view what, const Node& node,
                      std::string_view advice = "") {
  return absl::InvalidArgumentError(
      absl::StrCat("expected ", what, ", not ", node.Describe(), advice));
}

// JSON may quote a number, since its own cannot hold every 64-bit integer.
bool MayBeNumber(const Node& node) {
  return node.kind == Node::Kind::kWord || node.kind == Node::Kind::kJsonString;
}

absl::Status NotNumber(std::string_view what, const Node& node,
                       const FieldDescriptor& field) {
  return Expected(what, node,
                  field.is_repeated() && absl::StrContains(node.text, ',')
                      ? "; write a list as [1,2]"
                      : TypingAdvice(node.text));
}

template <typename Floating>
std::errc ReadFloating(std::string_view text, Floating& value) {
  if (!text.starts_with("+-")) absl::ConsumePrefix(&text, "+");
  const char* const begin = text.data();
  const char* const end = begin + text.size();
  const auto [stop, error] = std::from_chars(begin, end, value);
  const std::string_view suffix(stop, end);
  return suffix.empty() || suffix == "f" || suffix == "F"
             ? error
             : std::errc::invalid_argument;
}

template <typename Floating>
absl::StatusOr<Scalar> ParseFloating(const Node& node,
                                     const FieldDescriptor& field) {
  Floating value = 0;
  const std::errc error = ReadFloating(node.text, value);
  if (!MayBeNumber(node) || error == std::errc::invalid_argument) {
    return NotNumber("a number", node, field);
  }
  if (error != std::errc()) {
    return absl::InvalidArgumentError(absl::StrCat(
        node.Describe(), " is out of range for a ", field.type_name()));
  }
  if (std::isnan(value) ||
      (std::isinf(value) && !field.options().GetExtension(takes_infinity))) {
    return Expected("a finite number", node);
  }
  return Scalar(value);
}

template <typename Integer>
absl::StatusOr<Scalar> ParseInteger(const Node& node,
                                    const FieldDescriptor& field) {
  using Limits = std::numeric_limits<Integer>;
  const auto out_of_range = [&] {
    return absl::InvalidArgumentError(absl::StrCat(
        node.Describe(), " is out of range for ", field.type_name(), " (",
        Limits::min(), " to ", Limits::max(), ")"));
  };
  if (field.options().GetExtension(takes_bool)) {
    if (absl::EqualsIgnoreCase(node.text, "true")) return Scalar(Integer{1});
    if (absl::EqualsIgnoreCase(node.text, "false")) return Scalar(Integer{0});
  }
  if (!MayBeNumber(node)) return NotNumber("a whole number", node, field);
  std::string_view digits = node.text;
  if (!absl::ConsumePrefix(&digits, "-")) absl::ConsumePrefix(&digits, "+");
  if (digits.size() > 1 && digits[0] == '0' && absl::ascii_isdigit(digits[1])) {
    return Expected("a whole number", node,
                    "; drop the leading zero, which could mean octal");
  }
  absl::int128 value = 0;
  if (!(absl::StartsWithIgnoreCase(digits, "0x")
            ? absl::SimpleHexAtoi(node.text, &value)
            : absl::SimpleAtoi(node.text, &value))) {
    // Such as 1e5. A long double holds any 64-bit integer exactly.
    long double real = 0;  // NOLINT(google-runtime-float)
    const std::errc error = ReadFloating(node.text, real);
    if (error == std::errc::result_out_of_range) return out_of_range();
    if (error != std::errc() || real != std::floor(real)) {
      return NotNumber("a whole number", node, field);
    }
    if (std::abs(real) > 1e20) return out_of_range();
    // "1.000" is a thousand in much of the world.
    if (digits.ends_with(".000") && real != 0) {
      return Expected("a whole number", node, "; write it without a point");
    }
    value = absl::int128(real);
  }
  if (value < Limits::min() || value > Limits::max()) return out_of_range();
  return Scalar(static_cast<Integer>(value));
}

absl::StatusOr<Scalar> ParseBool(const Node& node) {
  if (node.kind == Node::Kind::kWord) {
    const std::string word = absl::AsciiStrToLower(node.text);
    if (word == "true" || word == "t" || word == "1") return Scalar(true);
    if (word == "false" || word == "f" || word == "0") return Scalar(false);
  }
  return Expected("true or false", node);
}

absl::StatusOr<Scalar> ParseEnum(const Node& node,
                                 const google::protobuf::EnumDescriptor& type) {
  if (const auto* exact = type.FindValueByName(node.text)) {
    return Scalar(exact->number());
  }
  const std::string typed = absl::StrReplaceAll(node.text, {{"-", "_"}});
  std::vector<std::string> names;
  for (int i = 0; i < type.value_count(); ++i) {
    const auto& value = *type.value(i);
    const auto is_typed = [&](const std::string& name) {
      return absl::EqualsIgnoreCase(name, node.text);
    };
    if (absl::EqualsIgnoreCase(typed, value.name()) ||
        std::ranges::any_of(value.options().GetRepeatedExtension(also),
                            is_typed) ||
        node.text == absl::StrCat(value.number())) {
      return Scalar(value.number());
    }
    names.emplace_back(value.name());
  }
  return Expected(absl::StrCat("one of ", absl::StrJoin(names, ", ")), node,
                  SuggestSpelling(typed, names));
}

absl::StatusOr<Scalar> ParseString(const Node& node,
                                   const FieldDescriptor& field,
                                   const Source& source) {
  const bool bare = source.syntax == Source::Syntax::kOverride;
  if (!(bare ? node.IsScalar() : node.IsString())) {
    return Expected("a string in quotes", node);
  }
  if (field.type() == FieldDescriptor::TYPE_BYTES) {
    std::string bytes = node.text;
    if (node.kind == Node::Kind::kJsonString &&
        !absl::Base64Unescape(node.text, &bytes)) {
      return Expected("bytes in Base64", node);
    }
    return Scalar(bytes);
  }
  // A folder may have any name. Resolving a path, or a shell's completion, puts
  // it in without a chance of a typing mistake.
  const bool is_exact = node.text.starts_with('/') ||
                        (bare && absl::StrContains(source.name, node.text));
  if (RulesOf(field).path() && is_exact && !node.text.empty() &&
      !absl::StrContains(node.text, '\0')) {
    return Scalar(ResolvePath(node.text, source.folder).string());
  }
  if (!internal::IsUtf8(node.text)) {
    return Expected("UTF-8 text", node, bare ? "" : "; save the file as UTF-8");
  }
  if (!RulesOf(field).path() || node.text.empty()) return Scalar(node.text);
  // As in "data\train", where the backslash made a tab.
  if (std::ranges::any_of(node.text, absl::ascii_iscntrl)) {
    return Expected("a path", node,
                    "; it has a control character, so separate folders with /");
  }
  return Scalar(ResolvePath(node.text, source.folder).string());
}

}  // namespace

absl::StatusOr<Scalar> ParseScalar(const Node& node,
                                   const FieldDescriptor& field,
                                   const Source& source) {
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      return ParseInteger<std::int32_t>(node, field);
    case FieldDescriptor::CPPTYPE_INT64:
      return ParseInteger<std::int64_t>(node, field);
    case FieldDescriptor::CPPTYPE_UINT32:
      return ParseInteger<std::uint32_t>(node, field);
    case FieldDescriptor::CPPTYPE_UINT64:
      return ParseInteger<std::uint64_t>(node, field);
    case FieldDescriptor::CPPTYPE_FLOAT:
      return ParseFloating<float>(node, field);
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return ParseFloating<double>(node, field);
    case FieldDescriptor::CPPTYPE_BOOL:
      return ParseBool(node);
    case FieldDescriptor::CPPTYPE_ENUM:
      return ParseEnum(node, *field.enum_type());
    case FieldDescriptor::CPPTYPE_STRING:
      return ParseString(node, field, source);
    case FieldDescriptor::CPPTYPE_MESSAGE:
      break;
  }
  return Expected("a message in braces", node);
}

std::filesystem::path ResolvePath(std::string_view path,
                                  const std::filesystem::path& folder) {
  std::string expanded(path);
  const char* home = std::getenv("HOME");
  if (home != nullptr && (path == "~" || path.starts_with("~/"))) {
    expanded.replace(0, 1, home);
  }
  const std::filesystem::path normal = (folder / expanded).lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

}  // namespace sconce
