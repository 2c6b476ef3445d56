// A run's FittedData, to and from its folder. Errors are thrown as StatusError.

#ifndef SCONCE_TRAINER_RUN_FITTED_FILE_H_
#define SCONCE_TRAINER_RUN_FITTED_FILE_H_

#include <filesystem>
#include <memory>

#include "sconce/base/file_system.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/trainer/data/fitted_data.h"

namespace sconce::internal {

void WriteFittedData(FileSystem& files, const std::filesystem::path& run_dir,
                     const FittedData& fitted);

// Null if the run has no such file.
std::shared_ptr<const FittedData> ReadFittedData(
    FileSystem& files, const std::filesystem::path& run_dir);

// The file's content, which also goes from rank to rank.
TensorFile EncodeFittedData(const FittedData& fitted);
std::shared_ptr<const FittedData> DecodeFittedData(const TensorFile& file,
                                                   int format_version);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_FITTED_FILE_H_
