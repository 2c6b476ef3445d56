#include "sconce/trainer/process_tuning.h"

#include <malloc.h>
#include <pmmintrin.h>
#include <xmmintrin.h>

namespace sconce {

void TuneProcessForTraining() {
  constexpr int kNever = -1;
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, kNever);
  _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
}

}  // namespace sconce
