// Products whose operands are rounded to bfloat16, and whose sums are floats.
// Two terms that follow each other take the room of one float, so such a
// product is an ordinary one of half the depth, with another instruction.

#ifndef SCONCE_MODULES_KERNELS_BF16_H_
#define SCONCE_MODULES_KERNELS_BF16_H_

#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {

// Whether the processor has AVX-512 BF16, and not AMX, which oneDNN uses and
// which is far faster. The rest of this file needs that.
bool Bf16ProductsPay();

// The same product with Terms::kPairs. Its operands last until this thread's
// next call.
Product InPairs(const Product& product);

// Adds two products to each lane of `sum`. It cannot be SCONCE_INLINE, since
// its callers get their instruction set only once they are inlined themselves.
__attribute__((target("avx512f"))) inline void AddPairs(
    const Vector<float, 16>& a, const Vector<float, 16>& b,
    Vector<float, 16>& sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
}

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_BF16_H_
