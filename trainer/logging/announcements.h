// What a run says when it starts and when it ends.

#ifndef SCONCE_TRAINER_LOGGING_ANNOUNCEMENTS_H_
#define SCONCE_TRAINER_LOGGING_ANNOUNCEMENTS_H_

#include <filesystem>
#include <string>

#include "sconce/modules/model.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/run_summary.h"

namespace sconce::internal {

std::string DescribeRun(const ExperimentConfig& config, Model& model,
                        const DataModule& data, int threads,
                        const std::filesystem::path& run_dir);

std::string DescribeSummary(const RunSummary& summary, bool has_checkpoints,
                            const std::filesystem::path& run_dir);

std::string DescribeChangeOfRanks(const ExperimentConfig& former,
                                  const ExperimentConfig& config,
                                  const Progress& progress);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_ANNOUNCEMENTS_H_
