#ifndef SCONCE_TOOLS_VERSION_VERSION_H_
#define SCONCE_TOOLS_VERSION_VERSION_H_

#include <ostream>
#include <span>
#include <string>

namespace sconce::internal {

// If one of the arguments is --version, prints the commit, the LibTorch and the
// devices, and returns true.
bool PrintVersionIfAsked(std::span<const std::string> arguments,
                         std::ostream& out);

}  // namespace sconce::internal

#endif  // SCONCE_TOOLS_VERSION_VERSION_H_
