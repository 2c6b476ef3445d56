#include "sconce/config/schema/violation.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/utf8.h"
#include "sconce/config/schema/config_limits.h"
#include "sconce/config/schema/printer.h"
#include "sconce/config/schema/spellings.pb.h"
#include "sconce/config/schema/value.h"
#include "sconce/config/slot.h"

namespace sconce {
namespace {

struct MessageRule {
  const Message& (*prototype)();
  std::function<absl::Status(const Message&)> check;
};

std::vector<MessageRule>& RegisteredRules() {
  static auto* const kRules = new std::vector<MessageRule>();
  return *kRules;
}

template <typename Number>
bool IsInBounds(Number number, const FieldRules& rules) {
  // A float meets bounds rounded as it was, so that 0.1 is at most 0.1.
  using Exact = long double;  // NOLINT(google-runtime-float): holds any int64.
  using Common =
      std::conditional_t<std::is_same_v<Number, float>, float, Exact>;
  const auto value = static_cast<Common>(number);
  const auto bound = [](double exact) { return static_cast<Common>(exact); };
  return (!rules.has_min() || value >= bound(rules.min())) &&
         (!rules.has_max() || value <= bound(rules.max())) &&
         (!rules.has_greater_than() || value > bound(rules.greater_than())) &&
         (!rules.has_less_than() || value < bound(rules.less_than()));
}

// A program can set a string that would not load again once it is printed.
std::string UnmetNeedOfText(const std::string& text,
                            const FieldDescriptor& field) {
  if (field.type() == FieldDescriptor::TYPE_BYTES) return "";
  if (!RulesOf(field).path()) return internal::IsUtf8(text) ? "" : "UTF-8 text";
  const bool is_plain =
      internal::IsUtf8(text) && std::ranges::none_of(text, absl::ascii_iscntrl);
  return is_plain || text.starts_with('/')
             ? ""
             : "an absolute path, or UTF-8 text without control characters";
}

// What `value` must be but is not; or empty.
std::string UnmetNeed(const Scalar& value, const FieldDescriptor& field) {
  if (const auto* type = field.enum_type()) {
    return type->FindValueByNumber(std::get<std::int32_t>(value)) != nullptr
               ? ""
               : absl::StrCat("a value of ", type->name());
  }
  if (const auto* text = std::get_if<std::string>(&value)) {
    return UnmetNeedOfText(*text, field);
  }
  return std::visit(
      [&]<typename T>(const T& held) -> std::string {
        if constexpr (std::is_floating_point_v<T>) {
          const bool takes_infinity =
              field.options().GetExtension(config_internal::takes_infinity);
          if (takes_infinity ? std::isnan(held) : !std::isfinite(held)) {
            return "a finite number";
          }
        }
        if constexpr (std::is_arithmetic_v<T>) {
          if (!IsInBounds(held, RulesOf(field))) return DescribeBounds(field);
        }
        return "";
      },
      value);
}

absl::Status CheckRequired(const Message& parent,
                           const FieldDescriptor& field) {
  const Reflection& reflection = *parent.GetReflection();
  if (field.is_repeated()) {
    return reflection.FieldSize(parent, &field) > 0
               ? absl::OkStatus()
               : absl::InvalidArgumentError("is required, and has no items");
  }
  if (field.message_type() != nullptr && IsSlot(*field.message_type())) {
    return SlotChoice(GetMessage(parent, field)).status();
  }
  if (!reflection.HasField(parent, &field) && !field.has_default_value()) {
    return absl::InvalidArgumentError("is required, and is not set");
  }
  if (IsString(field) && reflection.GetString(parent, &field).empty()) {
    return absl::InvalidArgumentError("is required, and is empty");
  }
  return absl::OkStatus();
}

std::optional<Violation> CheckMessage(const Message& config,
                                      const FieldPath& path);

std::optional<Violation> CheckValue(const Message& parent,
                                    const FieldDescriptor& field, int index,
                                    const FieldPath& path) {
  if (field.message_type() != nullptr) {
    return CheckMessage(GetMessage(parent, field, index), path);
  }
  const Scalar value = GetScalar(parent, field, index);
  const std::string need = UnmetNeed(value, field);
  if (need.empty()) return std::nullopt;
  return Violation{
      path, absl::InvalidArgumentError(absl::StrCat("must be ", need, ", not ",
                                                    ScalarText(value, field)))};
}

std::optional<Violation> CheckField(const Message& parent,
                                    const FieldDescriptor& field,
                                    const FieldPath& path) {
  const Reflection& reflection = *parent.GetReflection();
  // A member of a oneof is required only while no other member is set.
  const auto* oneof = field.real_containing_oneof();
  if (oneof != nullptr && reflection.HasOneof(parent, oneof) &&
      !reflection.HasField(parent, &field)) {
    return std::nullopt;
  }
  if (IsRequired(field)) {
    absl::Status status = CheckRequired(parent, field);
    if (!status.ok()) return Violation{path, std::move(status)};
  }
  if (field.is_map()) {
    const FieldDescriptor& value = *field.message_type()->map_value();
    for (const auto& [key, index] : IndexByKey(parent, field)) {
      auto found = CheckValue(GetMessage(parent, field, index), value,
                              kWholeField, path.Entry(key).Field(value));
      if (found) return found;
    }
  } else if (field.is_repeated()) {
    for (int i = 0; i < reflection.FieldSize(parent, &field); ++i) {
      auto found = CheckValue(parent, field, i, path.Item(i));
      if (found) return found;
    }
  } else if (!field.has_presence() || reflection.HasField(parent, &field)) {
    return CheckValue(parent, field, kWholeField, path);
  }
  return std::nullopt;
}

std::optional<Violation> CheckMessage(const Message& config,
                                      const FieldPath& path) {
  const Descriptor& type = *config.GetDescriptor();
  std::vector<const FieldDescriptor*> fields = ChosenComponents(config);
  if (fields.size() > 1) return Violation{path, SlotChoice(config).status()};
  for (int i = 0; i < type.field_count(); ++i) fields.push_back(type.field(i));
  for (const FieldDescriptor* field : fields) {
    auto found = CheckField(config, *field, path.Field(*field));
    if (found) return found;
  }
  for (const MessageRule& rule : RegisteredRules()) {
    if (rule.prototype().GetReflection() != config.GetReflection()) continue;
    absl::Status status = rule.check(config);
    if (status.ok()) continue;
    Violation violation = {path, status};
    const std::string_view cause = status.message();
    if (const auto* field =
            type.FindFieldByName(cause.substr(0, cause.find(' '))))
      violation.culprit = path.Field(*field);
    return violation;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Violation> FindViolation(const Message& config) {
  std::optional<Violation> found = CheckMessage(config, FieldPath());
  if (found || PrintFields(config).size() <= kMaxPrintedBytes) return found;
  return Violation{FieldPath(), absl::InvalidArgumentError(absl::StrCat(
                                    "the resolved config is larger than the "
                                    "limit of ",
                                    kMaxPrintedBytes, " bytes"))};
}

void AddMessageRule(const Message& (*prototype)(),
                    std::function<absl::Status(const Message&)> rule) {
  RegisteredRules().push_back({prototype, std::move(rule)});
}

}  // namespace sconce
