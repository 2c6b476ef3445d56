#include "sconce/tools/fit_main.h"

#include <filesystem>
#include <iostream>
#include <optional>
#include <utility>

#include "sconce/base/status.h"
#include "sconce/config/print.h"
#include "sconce/tools/train_cli/program.h"
#include "sconce/trainer/plain/given.h"

namespace sconce {

int FitMain(int argc, char** argv, const Experiment& experiment,
            std::vector<std::shared_ptr<Callback>> callbacks) {
  train_cli::Defaults defaults = {.callbacks = std::move(callbacks)};
  std::optional<internal::GivenExperiment> given;
  const absl::Status status = CatchAsStatus([&] {
    train_cli::ReturnToUsersFolder();
    defaults.config =
        PrintConfig(given.emplace(experiment)
                        .Config(std::filesystem::path(argv[0]).filename()));
  });
  if (status.ok()) return train_cli::RunProgram(argc, argv, defaults);
  std::cerr << "error: " << status.message() << '\n';
  return train_cli::kBadInput;
}

}  // namespace sconce
