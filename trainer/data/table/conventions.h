// Chooses a column's decimal mark, or the order of its dates' parts.

#ifndef SCONCE_TRAINER_DATA_TABLE_CONVENTIONS_H_
#define SCONCE_TRAINER_DATA_TABLE_CONVENTIONS_H_

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "sconce/trainer/data/table/readings.h"
#include "sconce/trainer/data/table/request.h"

namespace sconce::internal {

// Cells of one sort.
struct Tally {
  static constexpr std::size_t kManyValues = 21;

  void Add(std::string_view cell, std::int64_t cell_line);

  std::int64_t count = 0;
  // The first.
  std::string example;
  std::int64_t line = 0;
  // It stops growing at kManyValues.
  absl::flat_hash_set<std::string> distinct;
};

struct Range {
  void Add(double value);

  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();
};

// Cells that are numbers, or dates. The range is that of the first few.
struct Values : Tally, Range {
  void Add(std::string_view cell, std::int64_t cell_line,
           const Readings& readings);

  // For each convention, those that it cannot read. Only the count and the
  // first are kept.
  std::array<Tally, 3> unreadable;
  // Those whose readings differ, and their range under each convention.
  Tally ambiguous;
  std::array<Range, 3> ambiguous_ranges;
};

// For all of a file's columns of numbers, or all of its columns of dates.
class ConventionChooser {
 public:
  // `request` must outlive the chooser.
  ConventionChooser(ColumnKind kind, const TableRequest& request,
                    char delimiter);

  // Lets this column speak for those that show no convention.
  void Hear(const ColumnRequest& column, const Values& values);

  // kUnsettled if no cell needs one. Fails where that is not so, and the
  // evidence is lacking or rests on what may be a typing mistake.
  absl::StatusOr<int> Choose(const ColumnRequest& column, const Values& values,
                             std::vector<std::string>& warnings) const;

 private:
  // What a column's own cells show.
  struct Evidence {
    int convention = kUnsettled;
    // The cells that rule out the next best.
    const Tally* deciding = nullptr;
    bool is_few = false;
    // They are few against many that are ambiguous.
    bool is_thin = false;
  };

  Evidence Weigh(const Values& values) const;
  int Presumed(const ColumnRequest& column, const Values& values) const;
  int Likely(const ColumnRequest& column, const Values& values) const;
  absl::StatusOr<int> Detect(const ColumnRequest& column, const Values& values,
                             std::vector<std::string>& warnings) const;
  std::string Remedy() const;

  bool of_dates_;
  const TableRequest& request_;
  char delimiter_;
  absl::flat_hash_set<int> heard_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TABLE_CONVENTIONS_H_
