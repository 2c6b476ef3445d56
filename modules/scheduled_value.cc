#include "sconce/modules/scheduled_value.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "sconce/config/validate.h"

namespace sconce {
namespace {

absl::Status CheckCurve(const CurveConfig& curve) {
  if (curve.at_size() != curve.value_size()) {
    return absl::InvalidArgumentError(absl::StrCat("`at` has ", curve.at_size(),
                                                   " items but `value` has ",
                                                   curve.value_size()));
  }
  if (std::ranges::adjacent_find(curve.at(), std::greater_equal()) !=
      curve.at().end()) {
    return absl::InvalidArgumentError("`at` must rise");
  }
  const auto same_sign = [&](double value) {
    return value != 0 && std::signbit(value) == std::signbit(curve.value(0));
  };
  if (curve.shape() == CurveConfig::EXPONENTIAL &&
      !std::ranges::all_of(curve.value(), same_sign)) {
    return absl::InvalidArgumentError(
        "an exponential curve cannot touch or cross 0");
  }
  return absl::OkStatus();
}

[[maybe_unused]] const bool kChecked = RegisterConfigCheck(CheckCurve);

double Between(CurveConfig::Shape shape, double from, double to, double part) {
  switch (shape) {
    case CurveConfig::COSINE:
      return std::lerp(from, to, (1 - std::cos(std::numbers::pi * part)) / 2);
    case CurveConfig::EXPONENTIAL:
      return from * std::pow(to / from, part);
    case CurveConfig::STAIRS:
      return from;
    default:
      return std::lerp(from, to, part);
  }
}

}  // namespace

double ValueAt(const ScheduledValueConfig& config, std::int64_t epoch,
               std::int64_t global_step, double otherwise) {
  if (config.has_constant()) return config.constant();
  const CurveConfig& curve = config.curve();
  if (curve.at().empty()) return otherwise;
  const std::int64_t now =
      curve.unit() == CurveConfig::EPOCHS ? epoch : global_step;
  const int next = static_cast<int>(std::ranges::upper_bound(curve.at(), now) -
                                    curve.at().begin());
  if (next == 0) return curve.value(0);
  if (next == curve.at_size()) return curve.value(next - 1);
  const std::int64_t start = curve.at(next - 1);
  return Between(curve.shape(), curve.value(next - 1), curve.value(next),
                 static_cast<double>(now - start) /
                     static_cast<double>(curve.at(next) - start));
}

}  // namespace sconce
