// What a run knows of its samples, to and from its folder. Errors are thrown as
// StatusError.

#ifndef SCONCE_TRAINER_RUN_SAMPLES_FILE_H_
#define SCONCE_TRAINER_RUN_SAMPLES_FILE_H_

#include <filesystem>
#include <memory>
#include <optional>

#include "sconce/base/file_system.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/trainer/data/files/fingerprint.h"
#include "sconce/trainer/data/split_plan.h"

namespace sconce::internal {

struct RunSamples {
  DataFingerprint fingerprint;
  std::shared_ptr<const SplitRecord> record;
};

void WriteSamples(FileSystem& files, const std::filesystem::path& run_dir,
                  RunSamples samples);

// Nothing for a run of format version 1.
std::optional<RunSamples> ReadSamples(FileSystem& files,
                                      const std::filesystem::path& run_dir);

// The record's part of the file, which also goes from rank to rank. The tensors
// share the record's memory.
TensorDict EncodeSplitRecord(const SplitRecord& record);
std::shared_ptr<const SplitRecord> DecodeSplitRecord(const TensorDict& tensors);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_SAMPLES_FILE_H_
