#include "sconce/modules/onnx/sizes.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

namespace sconce::internal::to_onnx {

bool IsFixed(const Observed& number) {
  return std::ranges::adjacent_find(number, std::not_equal_to()) ==
         number.end();
}

void Sizes::Offer(const Wire& x, std::int64_t axis, const Observed& size) {
  if (!IsFixed(size) && std::ranges::count(known_, size, &Known::size) == 0)
    known_.push_back({x, axis, size});
}

std::optional<Wire> Sizes::Find(const Observed& number) {
  if (IsFixed(number)) return graph_.List({number[0]});
  if (const auto found = found_.find(number); found != found_.end())
    return found->second;
  const std::size_t count = known_.size();
  std::optional<Wire> wire;
  for (std::size_t i = 0; !wire && i < count; ++i)
    wire = Fit(number, {i}, /*adds=*/false);
  for (std::size_t i = 0; !wire && i < count * count; ++i) {
    wire = Fit(number, {i / count, i % count}, /*adds=*/false);
    if (!wire) wire = Fit(number, {i / count, i % count}, /*adds=*/true);
  }
  for (std::size_t i = 0; !wire && i < count * count * count; ++i)
    wire = Fit(number, {i / count / count, i / count % count, i % count},
               /*adds=*/false);
  if (wire) found_[number] = *wire;
  return wire;
}

std::optional<Wire> Sizes::Fit(const Observed& number,
                               const std::vector<std::size_t>& terms,
                               bool adds) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 31;
  Observed p(number.size(), adds ? 0 : 1);
  for (std::size_t i = 0; i < p.size(); ++i) {
    for (const std::size_t term : terms) {
      p[i] = adds ? p[i] + known_[term].size[i] : p[i] * known_[term].size[i];
      if (p[i] >= kLargest || number[i] >= kLargest || number[i] <= -kLargest)
        return std::nullopt;
    }
  }
  // Any two points lie on a line.
  if (std::set(p.begin(), p.end()).size() < 3) return std::nullopt;
  const std::size_t other = std::ranges::max_element(p) - p.begin();
  const std::size_t first = std::ranges::min_element(p) - p.begin();
  const std::int64_t divisor =
      std::gcd(number[other] - number[first], p[other] - p[first]);
  const std::int64_t a = (number[other] - number[first]) / divisor;
  const std::int64_t c = (p[other] - p[first]) / divisor;
  const std::int64_t b = c * number[first] - a * p[first];
  for (std::size_t i = 0; i < p.size(); ++i) {
    if (a * p[i] + b != c * number[i]) return std::nullopt;
  }
  Wire wire;
  for (const std::size_t term : terms) {
    const Wire size = graph_.Size(known_[term].x, known_[term].axis);
    wire = wire.name.empty() ? size
                             : graph_.Op(adds ? "Add" : "Mul", {wire, size});
  }
  if (a != 1) wire = graph_.With("Mul", wire, a);
  if (b != 0) wire = graph_.With("Add", wire, b);
  return c == 1 ? wire : graph_.With("Div", wire, c);
}

}  // namespace sconce::internal::to_onnx
