#ifndef SCONCE_CHECKPOINT_HUGE_PAGES_H_
#define SCONCE_CHECKPOINT_HUGE_PAGES_H_

#include <cstddef>
#include <span>

namespace sconce {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

// Asks the kernel to back memory that is about to be filled with huge pages.
// Faulting in small ones costs more than the copy that fills them.
void PreferHugePages(std::span<char> memory);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_HUGE_PAGES_H_
