#include "sconce/tools/train_cli/ranks.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "sconce/config/print.h"
#include "sconce/trainer/distributed/distributed.h"

namespace sconce::train_cli {

int FitOnRanks(const ExperimentConfig& config,
               const std::filesystem::path& run_dir,
               const Surroundings& surroundings) {
  // The ranks inherit the resolved config, since its files may be pipes, or be
  // edited meanwhile.
  const std::string text = PrintConfig(config);
  const int file = memfd_create("config.txtpb", 0);
  const absl::Cleanup close_file = [file] { close(file); };
  if (file < 0 || write(file, text.data(), text.size()) != std::ssize(text)) {
    return surroundings.Fail(
        absl::ErrnoToStatus(errno, "cannot pass the config to the ranks"),
        kFailed);
  }
  std::vector<std::string> arguments = {
      "fit", absl::StrCat("--config=/proc/self/fd/", file)};
  if (!run_dir.empty()) arguments.push_back("--run_dir=" + run_dir.string());
  const absl::StatusOr<int> status =
      LaunchRanks(config.trainer(), arguments, surroundings.interrupts());
  return status.ok() ? *status : surroundings.Fail(status.status(), kFailed);
}

int FailAsRank(const Surroundings& surroundings, const absl::Status& error,
               int exit_status) {
  const RankPlace& place = ThisRank();
  const bool is_told = place.size > 1 && absl::IsCancelled(error) &&
                       (place.local_size == place.size || place.local_rank > 0);
  return is_told ? exit_status : surroundings.Fail(error, exit_status);
}

}  // namespace sconce::train_cli
