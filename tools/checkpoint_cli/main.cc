#include <cstdlib>
#include <iostream>
#include <string>
#include <vector>

#include "sconce/base/standard_streams.h"
#include "sconce/base/terminal_text.h"
#include "sconce/tools/checkpoint_cli/run.h"
#include "sconce/tools/version/version.h"

int main(int argc, char** argv) {
  sconce::internal::ReserveStandardDescriptors();
  sconce::internal::EscapingStream out(std::cout);
  sconce::internal::EscapingStream errors(std::cerr);
  // `bazel run` starts a program in its runfiles, not where the user typed.
  const char* typed_in = std::getenv("BUILD_WORKING_DIRECTORY");
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const int status =
      sconce::internal::PrintVersionIfAsked(arguments, out)
          ? 0
          : sconce::RunCheckpointTool(
                arguments, typed_in == nullptr ? "" : typed_in, out, errors);
  return sconce::internal::FailIfOutputWasLost(status, out, errors);
}
