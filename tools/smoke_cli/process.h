// These run code in child processes, by `fork` alone, which spares each the
// loading of LibTorch. A child cannot use OpenMP, autograd or CUDA if its
// parent has, so the forking process must not have touched a tensor.

#ifndef SCONCE_TOOLS_SMOKE_CLI_PROCESS_H_
#define SCONCE_TOOLS_SMOKE_CLI_PROCESS_H_

#include <sys/types.h>

#include <functional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"

namespace sconce::internal::smoke {

// Takes one line, without its end.
using Tell = std::function<void(const std::string&)>;

struct ChildEnd {
  // This is the last line that the child told.
  std::string message;
  // This is the end of what it printed.
  std::string output;
  // This reads like "crashed: Aborted", and is empty if it exited with 0.
  std::string fault;
};

// Kills the child after `limit`. Throws if the system refuses a process.
ChildEnd RunInChild(absl::FunctionRef<void(const Tell&)> work,
                    absl::Duration limit);

// This is a copy of the process as it was at construction, which answers one
// line with another. It can still fork after this process has used tensors.
class ForkServer {
 public:
  explicit ForkServer(
      absl::FunctionRef<std::string(const std::string&)> answer);
  ~ForkServer();

  ForkServer(const ForkServer&) = delete;
  ForkServer& operator=(const ForkServer&) = delete;

  // Throws if the copy has died.
  std::string Ask(const std::string& request) const;

 private:
  pid_t server_ = 0;
  int socket_ = -1;
};

}  // namespace sconce::internal::smoke

#endif  // SCONCE_TOOLS_SMOKE_CLI_PROCESS_H_
