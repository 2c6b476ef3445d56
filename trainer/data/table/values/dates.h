#ifndef SCONCE_TRAINER_DATA_TABLE_VALUES_DATES_H_
#define SCONCE_TRAINER_DATA_TABLE_VALUES_DATES_H_

#include <optional>
#include <string_view>

#include "sconce/trainer/data/table/values/readings.h"

namespace sconce::internal {

// Reads a date, a time of day or both, as days since 1970 began. A time with an
// offset is moved to UTC. Months' names are English.
Readings ParseDate(std::string_view text);

// Whether it is a date whose year has two digits, which 69 to 99 are read as of
// the 1900s and the rest as of the 2000s.
bool HasShortYear(std::string_view text);

// Whether it is like "Sep-63", which lacks a century or else a year.
bool IsMonthAndNumber(std::string_view text);

// As ParseDate, for a spreadsheet's number of a day, from 1927 to 2118.
std::optional<double> FromSerialDay(double serial);

// The same for a number such as 20240131, from 1800 to 2199.
std::optional<double> FromCompactDay(double number);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_VALUES_DATES_H_
