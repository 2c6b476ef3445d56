// A run's FittedData, to and from its folder. Errors are thrown as StatusError.

#ifndef SCONCE_TRAINER_RUN_FITTED_FILE_H_
#define SCONCE_TRAINER_RUN_FITTED_FILE_H_

#include <filesystem>
#include <memory>

#include "sconce/base/file_system.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/fitted_data.h"

namespace sconce::internal {

void WriteFittedData(FileSystem& files, const std::filesystem::path& run_dir,
                     const DataModule& data);

// Null for a run from before there was such a file.
std::shared_ptr<const FittedData> ReadFittedData(
    FileSystem& files, const std::filesystem::path& run_dir);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_FITTED_FILE_H_
