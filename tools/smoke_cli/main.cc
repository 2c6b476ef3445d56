#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "sconce/tools/smoke_cli/run.h"
#include "sconce/tools/version/version.h"

int main(int argc, char** argv) {
  // Set by `bazel run`, which starts a program in its runfiles.
  const char* const folder = std::getenv("BUILD_WORKING_DIRECTORY");
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (sconce::internal::PrintVersionIfAsked(arguments, std::cout)) return 0;
  return sconce::internal::smoke::Run(sconce::Zoo::Global(), arguments,
                                      folder == nullptr ? "" : folder,
                                      std::cout, std::cerr);
}
