#ifndef SCONCE_BASE_STANDARD_STREAMS_H_
#define SCONCE_BASE_STANDARD_STREAMS_H_

#include <ostream>

namespace sconce::internal {

// Fills each of the descriptors 0 to 2 that is closed, so that no file takes
// its number and gets what is printed. Writing to it still fails.
void ReserveStandardDescriptors();

// Makes writes to `descriptor` fail at once from now on, and keeps it taken.
void MakeUnwritable(int descriptor);

// Flushes `out` and returns `exit_status`, unless that is 0 and some output was
// lost. It then says so on `errors` and returns 1.
int FailIfOutputWasLost(int exit_status, std::ostream& out,
                        std::ostream& errors);

}  // namespace sconce::internal

#endif  // SCONCE_BASE_STANDARD_STREAMS_H_
