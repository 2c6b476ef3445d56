#ifndef SCONCE_TRAINER_DATA_TABLE_NUMBERS_H_
#define SCONCE_TRAINER_DATA_TABLE_NUMBERS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sconce/trainer/data/table/readings.h"

namespace sconce::internal {

struct Quantity {
  // With a decimal point, and with a decimal comma.
  Readings readings;
  // What stood beside the number: "$", "%", "mm".
  std::string unit;
};

// Reads a number as people write it: with groups of thousands, a unit, wide
// digits, or an accountant's minus. Other text has no readings, and nor has a
// number too large for 32 bits.
Quantity ParseQuantity(std::string_view text);

bool IsCurrency(std::string_view unit);

// What ParsePlainNumber does not do inline.
std::optional<double> ParseLongNumber(std::string_view text, int convention);

// The quick way for a sign, digits, a decimal mark and an exponent. Under
// kUnsettled it takes no mark.
inline std::optional<double> ParsePlainNumber(std::string_view text,
                                              int convention) {
  static constexpr std::array<double, 19> kPowers = {
      1,    1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
      1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
  static constexpr std::array<double, 2> kSigns = {1, -1};
  if (text.empty()) return std::nullopt;
  const bool negative = text[0] == '-';
  std::size_t at = negative;
  std::uint64_t digits = 0;
  const auto take_digits = [&] {
    const std::size_t first = at;
    for (; at < text.size() && text[at] >= '0' && text[at] <= '9'; ++at) {
      digits = digits * 10 + (text[at] - '0');
    }
    return at - first;
  };
  const std::size_t whole = take_digits();
  std::size_t decimals = 0;
  if (at < text.size() && convention != kUnsettled &&
      text[at] == (convention == kDecimalPoint ? '.' : ',')) {
    ++at;
    decimals = take_digits();
  }
  if (whole + decimals == 0) return std::nullopt;
  if (at < text.size() || whole + decimals >= kPowers.size()) {
    return ParseLongNumber(text, convention);
  }
  return kSigns[negative] * static_cast<std::int64_t>(digits) /
         kPowers[decimals];
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_NUMBERS_H_
