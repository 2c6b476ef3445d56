#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "sconce/base/standard_streams.h"
#include "sconce/base/terminal_text.h"
#include "sconce/tools/smoke_cli/run.h"
#include "sconce/tools/version/version.h"

int main(int argc, char** argv) {
  sconce::internal::ReserveStandardDescriptors();
  sconce::internal::EscapingStream out(std::cout);
  sconce::internal::EscapingStream errors(std::cerr);
  // Set by `bazel run`, which starts a program in its runfiles.
  const char* const folder = std::getenv("BUILD_WORKING_DIRECTORY");
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const int status = sconce::internal::PrintVersionIfAsked(arguments, out)
                         ? 0
                         : sconce::internal::smoke::Run(
                               sconce::Zoo::Global(), arguments,
                               folder == nullptr ? "" : folder, out, errors);
  return sconce::internal::FailIfOutputWasLost(status, out, errors);
}
