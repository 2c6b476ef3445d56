#include "sconce/checkpoint/formats/tensors/json_walk.h"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"

namespace sconce {
namespace {

using Json = nlohmann::json;
using Kind = JsonValue::Kind;

constexpr std::size_t kMostDepth = 64;

// `position` counts from 1, and may lie just past the end.
absl::Status SyntaxError(std::string_view json, std::size_t position) {
  const std::string_view before = json.substr(0, position - 1);
  const std::size_t line_start = before.rfind('\n') + 1;
  return absl::DataLossError(
      absl::StrCat(position > json.size() ? "truncated" : "not valid",
                   " JSON at line ", std::ranges::count(before, '\n') + 1,
                   ", column ", before.size() - line_start + 1));
}

class Walker final : public Json::json_sax_t {
 public:
  Walker(std::string_view json,
         absl::FunctionRef<absl::Status(const JsonValue&)> visit)
      : json_(json), visit_(visit) {}

  const absl::Status& status() const { return status_; }

  bool null() override { return Visit({.kind = Kind::kNull}); }
  bool boolean(bool /*value*/) override { return Visit({}); }
  bool binary(Json::binary_t& /*value*/) override { return Visit({}); }
  bool number_integer(std::int64_t /*negative*/) override { return Visit({}); }
  bool number_float(double /*value*/, const std::string& /*text*/) override {
    return Visit({});
  }
  bool number_unsigned(std::uint64_t value) override {
    if (!std::in_range<std::int64_t>(value)) return Visit({});
    return Visit(
        {.kind = Kind::kCount, .count = static_cast<std::int64_t>(value)});
  }
  bool string(std::string& value) override {
    return Visit({.kind = Kind::kString, .text = value});
  }
  bool key(std::string& name) override {
    path_.back() = name;
    return true;
  }
  bool start_object(std::size_t /*size*/) override {
    return Enter(Kind::kObject);
  }
  bool start_array(std::size_t /*size*/) override {
    return Enter(Kind::kArray);
  }
  bool end_object() override { return Leave(); }
  bool end_array() override { return Leave(); }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    status_ = SyntaxError(json_, position);
    return false;
  }

 private:
  bool Visit(JsonValue value) {
    value.path = path_;
    status_ = visit_(value);
    return status_.ok();
  }

  bool Enter(Kind kind) {
    if (path_.size() == kMostDepth) {
      status_ = absl::InvalidArgumentError(
          absl::StrCat("JSON nested deeper than the limit of ", kMostDepth));
      return false;
    }
    if (!Visit({.kind = kind})) return false;
    path_.emplace_back();
    return true;
  }

  bool Leave() {
    path_.pop_back();
    return true;
  }

  std::string_view json_;
  absl::FunctionRef<absl::Status(const JsonValue&)> visit_;
  std::vector<std::string> path_;
  absl::Status status_;
};

}  // namespace

absl::Status WalkJson(std::string_view json,
                      absl::FunctionRef<absl::Status(const JsonValue&)> visit) {
  // The library would take a zero byte for the end.
  if (const std::size_t zero = json.find('\0'); zero != std::string::npos) {
    return SyntaxError(json, zero + 1);
  }
  Walker walker(json, visit);
  Json::sax_parse(json, &walker);
  return walker.status();
}

absl::StatusOr<std::string> JsonString(std::string_view text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    return absl::InvalidArgumentError(absl::StrCat(
        "\"", absl::CHexEscape(text.substr(0, 120)), "\" is not UTF-8"));
  }
}

}  // namespace sconce
