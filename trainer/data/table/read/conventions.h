// Chooses a column's decimal mark, or the order of its dates' parts.

#ifndef SCONCE_TRAINER_DATA_TABLE_READ_CONVENTIONS_H_
#define SCONCE_TRAINER_DATA_TABLE_READ_CONVENTIONS_H_

#include <array>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/read/place.h"
#include "sconce/trainer/data/table/read/request.h"

namespace sconce::internal {

inline constexpr std::size_t kManyValues = 21;

// Cells of one sort, and the first of them.
struct Tally {
  void Add(std::string_view cell, const Place& at);

  std::int64_t count = 0;
  std::string example;
  Place place;
};

// Cells that are numbers, or dates.
struct Values : Tally {
  void Add(std::string_view cell, const Place& at, const Readings& readings);

  // The first kManyValues that differ.
  std::set<double> first;
  // For each convention, those that it cannot read.
  std::array<Tally, 3> unreadable;
  // Those whose readings differ.
  Tally ambiguous;
};

// For all of a file's columns of numbers, or all of its columns of dates.
struct ConventionChooser {
  // Lets this column speak for those that show no convention.
  void Hear(const ColumnRequest& column, const Values& values);

  // Returns kUnsettled if no cell needs a convention. Fails where one does, and
  // the evidence is lacking or rests on what may be a typing mistake.
  absl::StatusOr<int> Choose(const ColumnRequest& column, const Values& values,
                             std::vector<std::string>& warnings) const;

  // What holds where no cell shows otherwise.
  int Presumed(const ColumnRequest& column, const Values& values) const;

  bool of_dates;
  const TableRequest& request;
  char delimiter;
  absl::flat_hash_set<int> heard;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_READ_CONVENTIONS_H_
