#ifndef SCONCE_CHECKPOINT_STORE_PAGES_H_
#define SCONCE_CHECKPOINT_STORE_PAGES_H_

#include <cstddef>
#include <span>

namespace sconce {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

// Asks the kernel to back memory that is about to be filled with huge pages.
// Faulting in small ones costs more than the copy that fills them.
void PreferHugePages(std::span<char> memory);

// Maps the pages of `memory` in one call, which is faster than a fault for
// each. It changes no byte, and before Linux 5.14 does nothing.
void MapPagesNow(std::span<char> memory);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_STORE_PAGES_H_
