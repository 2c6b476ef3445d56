// Decides what a column of targets holds. Errors are thrown.

#ifndef SCONCE_TRAINER_DATA_TEXT_TABLE_LABELS_H_
#define SCONCE_TRAINER_DATA_TEXT_TABLE_LABELS_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "sconce/modules/data_spec.h"
#include "sconce/trainer/data/text_table/text_table.pb.h"

namespace sconce::internal::text_table {

struct Label {
  std::string text;
  std::string place;
};

// Returns a spec with only the classes' names, or else the target's.
DataSpec DescribeLabels(const TextTableConfig& config,
                        const std::vector<Label>& labels, bool are_for_words);

class LabelReader {
 public:
  explicit LabelReader(const DataSpec& spec);

  // Returns the number of a class, or a quantity.
  double Read(const Label& label) const;

 private:
  absl::flat_hash_map<std::string, int> classes_;
};

}  // namespace sconce::internal::text_table

#endif  // SCONCE_TRAINER_DATA_TEXT_TABLE_LABELS_H_
