#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "sconce/tools/smoke_cli/run.h"

int main(int argc, char** argv) {
  // Set by `bazel run`, which starts a program in its runfiles.
  const char* const folder = std::getenv("BUILD_WORKING_DIRECTORY");
  return sconce::internal::smoke::Run(
      sconce::Zoo::Global(), std::vector<std::string>(argv + 1, argv + argc),
      folder == nullptr ? "" : folder, std::cout, std::cerr);
}
