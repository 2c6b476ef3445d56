// Reads a file's rows as samples, for the task that the config's columns
// choose. Errors are thrown, and start with the path.

#ifndef SCONCE_TRAINER_DATA_TEXT_TABLE_READER_H_
#define SCONCE_TRAINER_DATA_TEXT_TABLE_READER_H_

#include <cstdint>
#include <string>
#include <vector>

#include "sconce/trainer/data/sample_identities.h"
#include "sconce/trainer/data/text_table/encoder.h"
#include "sconce/trainer/data/text_table/labels.h"

namespace sconce::internal::text_table {

enum class Task : std::uint8_t { kLabels, kDocuments, kChat };

// It throws if the columns contradict each other.
Task TaskOf(const TextTableConfig& config);

struct TrainingRows {
  std::vector<Sample> samples;
  // It has one for each sample or, if `has_words`, for each of its words.
  std::vector<Label> labels;
  bool has_words = false;
  // It lacks the classes.
  SampleIdentities identities;
};

// `group` names a column to split by, if any.
TrainingRows ReadTrainingRows(const TextTableConfig& config,
                              const std::string& path, const std::string& group,
                              Encoder& encoder);

// Returns a sample for each row, or for the config's `prompt`.
std::vector<Sample> ReadInputs(const TextTableConfig& config, Task task,
                               const DataSpec& spec, Encoder& encoder);

}  // namespace sconce::internal::text_table

#endif  // SCONCE_TRAINER_DATA_TEXT_TABLE_READER_H_
