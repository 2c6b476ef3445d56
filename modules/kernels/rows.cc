#include "sconce/modules/kernels/rows.h"

#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/scratch.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

void SumColumnsHere(const float* matrix, std::int64_t rows,
                    std::int64_t columns, float* totals) {
  // Summing in groups keeps the rounding errors small, and the reads in order.
  constexpr std::int64_t kGroup = 32;
  constexpr std::int64_t kAhead = 32;
  Vectorized([=]<typename V>() SCONCE_INLINE {
    for (std::int64_t first = 0; first < rows; first += kGroup) {
      const std::int64_t end = std::min(first + kGroup, rows);
      ForEachVector<V>(columns, [&](std::int64_t j, auto part) SCONCE_INLINE {
        V sum = 0.0f;
        for (std::int64_t i = first; i < end; ++i) {
          // The hardware does not follow so many rows at once.
          __builtin_prefetch(matrix + i * columns + j +
                             (j + kAhead < columns
                                  ? kAhead
                                  : kAhead + (kGroup - 1) * columns));
          sum += part.Load(matrix + i * columns + j);
        }
        part.Store(totals + j, first == 0 ? sum : sum + part.Load(totals + j));
      });
    }
  });
}

}  // namespace

void SumColumns(const float* matrix, std::int64_t rows, std::int64_t columns,
                float* totals) {
  const int tasks = TasksFor(rows, 2 * RowsPerThread(columns));
  if (tasks == 1) {
    SumColumnsHere(matrix, rows, columns, totals);
    return;
  }
  thread_local Scratch scratch;
  float* const partial = scratch.Floats(tasks * columns);
  RunTasks(tasks, [&](int task) {
    const Range share = ShareOf(rows, task, tasks);
    SumColumnsHere(matrix + share.begin * columns, share.size(), columns,
                   partial + task * columns);
  });
  SumColumnsHere(partial, tasks, columns, totals);
}

}  // namespace sconce::internal::kernels
