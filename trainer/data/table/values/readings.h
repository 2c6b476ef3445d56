#ifndef SCONCE_TRAINER_DATA_TABLE_VALUES_READINGS_H_
#define SCONCE_TRAINER_DATA_TABLE_VALUES_READINGS_H_

#include <array>
#include <optional>

namespace sconce::internal {

// A cell's value under each convention, where it has one: "1.234" is two
// numbers, and "01/02/2024" two dates.
using Readings = std::array<std::optional<double>, 3>;

// The conventions, as indices of Readings. Stored runs hold these numbers.
inline constexpr int kUnsettled = -1;
inline constexpr int kDecimalPoint = 0;
inline constexpr int kDecimalComma = 1;
inline constexpr int kDayFirst = 0;
inline constexpr int kMonthFirst = 1;
inline constexpr int kYearFirst = 2;

inline std::optional<double> AnyOf(const Readings& readings) {
  for (const std::optional<double>& reading : readings) {
    if (reading) return reading;
  }
  return std::nullopt;
}

// Under no settled convention, a cell has a value only if its readings agree.
inline std::optional<double> Pick(const Readings& readings, int convention) {
  if (convention != kUnsettled) return readings[convention];
  const std::optional<double> any = AnyOf(readings);
  for (const std::optional<double>& reading : readings) {
    if (reading && reading != any) return std::nullopt;
  }
  return any;
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_VALUES_READINGS_H_
