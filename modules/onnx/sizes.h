// Finds how a number follows from the sizes of a graph's values, by what it was
// in several traces.

#ifndef SCONCE_MODULES_ONNX_SIZES_H_
#define SCONCE_MODULES_ONNX_SIZES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "sconce/modules/onnx/graph.h"

namespace sconce::internal::to_onnx {

// It holds what one number was in each trace.
using Observed = Ints;

bool IsFixed(const Observed& number);

class Sizes {
 public:
  explicit Sizes(Graph& graph) : graph_(graph) {}

  // Offers the size of `x` along `axis` to later formulas.
  void Offer(const Wire& x, std::int64_t axis, const Observed& size);

  // Returns a list of one number, computed as (a * P + b) / c from a product P
  // of up to three sizes, or from the sum of two. It returns nothing unless one
  // such formula fits every trace.
  std::optional<Wire> Find(const Observed& number);

 private:
  struct Known {
    Wire x;
    std::int64_t axis = 0;
    Observed size;
  };

  std::optional<Wire> Fit(const Observed& number,
                          const std::vector<std::size_t>& terms, bool adds);

  Graph& graph_;
  std::vector<Known> known_;
  std::map<Observed, Wire> found_;
};

}  // namespace sconce::internal::to_onnx

#endif  // SCONCE_MODULES_ONNX_SIZES_H_
