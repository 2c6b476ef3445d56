#include "sconce/trainer/data/text/corpus.h"

#include "sconce/trainer/data/arrays/rows.h"

namespace sconce::internal {

at::Tensor Corpus::Read(const at::Tensor& starts, std::int64_t count) const {
  at::Tensor ids = ReadRuns(tokens, starts, count).to(at::kLong);
  const std::int64_t* const values = ids.const_data_ptr<std::int64_t>();
  for (std::int64_t i = 0, total = ids.numel(); i < total; ++i) {
    TORCH_CHECK(values[i] >= 0 && values[i] < vocabulary_size, path, ": token ",
                starts[i / count].item<std::int64_t>() + i % count, " is ",
                values[i], ", but ids must lie from 0 to ", vocabulary_size - 1,
                "; check vocabulary_size and type");
  }
  return ids;
}

}  // namespace sconce::internal
