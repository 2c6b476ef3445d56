// Groups a text column's spellings into categories.

#ifndef SCONCE_TRAINER_DATA_TABLE_CATEGORIES_H_
#define SCONCE_TRAINER_DATA_TABLE_CATEGORIES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sconce/trainer/data/table/fitted_table.pb.h"
#include "sconce/trainer/data/table/read/read_table.h"

namespace sconce::internal {

struct Category {
  // What its spellings have in common.
  std::string key;
  // The most frequent of them, as the file has it.
  std::string name;
  std::int64_t count = 0;
};

FittedColumn::Matching ChooseMatching(const Column& column, bool exact);

// The categories that occur, in order, given how often each spelling does.
// Warns of spellings that it takes as one.
std::vector<Category> GroupSpellings(const Column& column,
                                     FittedColumn::Matching matching,
                                     std::span<const std::int64_t> counts,
                                     std::vector<std::string>& warnings);

// Describes two spellings that `matching` takes as one, though neither is rare
// enough to be a slip for the other.
std::optional<std::string> FindCommonTwins(
    const Column& column, FittedColumn::Matching matching,
    std::span<const std::int64_t> counts);

// For each spelling, its place among the fitted categories, or -1.
std::vector<int> PlaceSpellings(const Column& column,
                                const FittedColumn& fitted);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_CATEGORIES_H_
