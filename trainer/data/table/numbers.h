#ifndef SCONCE_TRAINER_DATA_TABLE_NUMBERS_H_
#define SCONCE_TRAINER_DATA_TABLE_NUMBERS_H_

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

// The quick way for a sign, digits, a decimal mark and an exponent. Under
// kUnsettled it takes no mark.
std::optional<double> ParsePlainNumber(std::string_view text, int convention);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_NUMBERS_H_
