#ifndef SCONCE_TRAINER_DATA_TABLE_VALUES_NUMBERS_H_
#define SCONCE_TRAINER_DATA_TABLE_VALUES_NUMBERS_H_

#include <optional>
#include <string>
#include <string_view>

#include "sconce/trainer/data/table/values/readings.h"

namespace sconce::internal {

struct Quantity {
  // With a decimal point, and with a decimal comma.
  Readings readings;
  // What stood beside the number: "$", "%", "mm".
  std::string unit;
};

// Reads a number as people write it: with groups of thousands, a unit, wide
// digits, an accountant's minus, or as "$56.7M". Other text has no readings,
// and nor has a number too large for 32 bits.
Quantity ParseQuantity(std::string_view text);

bool IsCurrency(std::string_view unit);

// The quick way for a sign, digits, a decimal mark and an exponent. Under
// kUnsettled it takes no mark.
std::optional<double> ParsePlainNumber(std::string_view text, int convention);

// The quickest way, for a line of text that has only digits, signs and decimal
// marks, and that 40 more bytes follow. `marks` has the mark of each cell, or
// the delimiter for none. Returns the line's end, or null if it is any other
// line or has a cell such as "007". The values are ParsePlainNumber's.
const char* ParsePlainRow(const char* text, char delimiter,
                          std::string_view marks, double* values);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_VALUES_NUMBERS_H_
