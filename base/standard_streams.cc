#include "sconce/base/standard_streams.h"

#include <fcntl.h>
#include <unistd.h>

#include <initializer_list>

namespace sconce::internal {

void ReserveStandardDescriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(descriptor, F_GETFD) < 0) MakeUnwritable(descriptor);
  }
}

void MakeUnwritable(int descriptor) {
  const int null = open("/dev/null", O_RDONLY);
  if (null < 0 || null == descriptor) return;
  dup2(null, descriptor);
  close(null);
}

int FailIfOutputWasLost(int exit_status, std::ostream& out,
                        std::ostream& errors) {
  if (out.flush().good() || exit_status != 0) return exit_status;
  errors << "error: the standard output cannot be written\n";
  return 1;
}

}  // namespace sconce::internal
