#ifndef SCONCE_TRAINER_DATA_TEXT_CORPUS_H_
#define SCONCE_TRAINER_DATA_TEXT_CORPUS_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>
#include <vector>

#include "sconce/modules/data_spec.h"
#include "sconce/trainer/data/arrays/array.h"

namespace sconce::internal {

struct Corpus {
  std::string path;
  // Integers in one dimension.
  Array tokens;
  std::int64_t vocabulary_size = 0;
  // The tokens in a window.
  std::int64_t context = 0;
  // For each id, a hash of what it stands for. Empty if that never changes.
  std::vector<std::uint64_t> symbols;

  DataSpec spec() const {
    return {.input_shape = {context},
            .vocabulary_size = vocabulary_size,
            .input_kind = InputKind::kTokens};
  }

  // `count` ids from each of `starts` on. Throws for one beyond the vocabulary.
  at::Tensor Read(const at::Tensor& starts, std::int64_t count) const;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_TEXT_CORPUS_H_
