#include "sconce/modules/onnx/operation.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "absl/strings/str_split.h"

namespace sconce::internal::to_onnx {
namespace {

void ExpectFixed(bool is_fixed) {
  if (!is_fixed)
    throw VariesWithSize(
        "it takes a number that changes with the inputs in a way that no "
        "formula fits");
}

std::optional<std::size_t> PositionOf(const Call& call, Key key) {
  if (const int* const position = std::get_if<int>(&key))
    return std::cmp_less(*position, call.arguments.size())
               ? std::optional(*position)
               : std::nullopt;
  return call.schema->argumentIndexWithName(std::get<std::string_view>(key));
}

bool AreSame(const at::Scalar& a, const at::Scalar& b) {
  if (!a.isFloatingPoint()) return a.toLong() == b.toLong();
  return a.toDouble() == b.toDouble() ||
         (std::isnan(a.toDouble()) && std::isnan(b.toDouble()));
}

}  // namespace

bool Operation::has(Key key) const {
  return PositionOf(call(), key).has_value() &&
         (!argument(key).plain.isNone() || !argument(key).values.empty());
}

const Argument& Operation::argument(Key key, std::size_t trace) const {
  const std::optional<std::size_t> position = PositionOf(call(), key);
  TORCH_CHECK(position.has_value(), "this overload has no ONNX mapping");
  return call(trace).arguments[*position];
}

Wire Operation::In(Key key) const {
  if (is_tensor(key)) return wire_of_(argument(key).values[0]);
  return In(key, argument(key).plain.isDouble() ? at::kFloat : at::kLong);
}

Wire Operation::In(Key key, at::ScalarType dtype) const {
  if (is_tensor(key)) return graph_.Cast(In(key), dtype);
  const at::Scalar first = argument(key).plain.toScalar();
  for (std::size_t trace = 1; trace < traces_.size(); ++trace) {
    if (!AreSame(first, argument(key, trace).plain.toScalar()))
      return graph_.Cast(graph_.Squeeze(Numbers(key), {0}), dtype);
  }
  return graph_.Number(first, dtype);
}

std::vector<Wire> Operation::Tensors(Key key) const {
  std::vector<Wire> wires;
  for (const int item : argument(key).values)
    wires.push_back(item == kNone ? Wire() : wire_of_(item));
  return wires;
}

const Value& Operation::value(Key key, std::size_t item) const {
  return traces_[0].values[argument(key).values.at(item)];
}

std::int64_t Operation::FixedSize(Key key, std::int64_t axis) const {
  const std::int64_t size = value(key).shape.at(axis);
  for (const Trace& trace : traces_)
    ExpectFixed(trace.values[argument(key).values[0]].shape[axis] == size);
  return size;
}

std::vector<Observed> Operation::Observe(Key key) const {
  std::vector<Observed> numbers;
  for (std::size_t trace = 0; has(key) && trace < traces_.size(); ++trace) {
    const c10::IValue& plain = argument(key, trace).plain;
    const std::vector<c10::IValue> items =
        plain.isList() ? plain.toListRef().vec() : std::vector{plain};
    ExpectFixed(trace == 0 || items.size() == numbers.size());
    numbers.resize(items.size());
    for (std::size_t i = 0; i < items.size(); ++i) {
      const at::Scalar number = items[i].toScalar();
      ExpectFixed(!number.isFloatingPoint() ||
                  number.toDouble() == std::round(number.toDouble()));
      numbers[i].push_back(number.toLong());
    }
  }
  return numbers;
}

Ints Operation::IntList(Key key) const {
  Ints list;
  for (const Observed& number : Observe(key)) {
    ExpectFixed(IsFixed(number));
    list.push_back(number[0]);
  }
  return list;
}

std::vector<double> Operation::RealList(Key key) const {
  if (!has(key)) return {};
  for (std::size_t trace = 1; trace < traces_.size(); ++trace)
    ExpectFixed(argument(key).plain == argument(key, trace).plain);
  return argument(key).plain.toDoubleVector();
}

double Operation::Real(Key key, double otherwise) const {
  if (!has(key)) return otherwise;
  const at::Scalar first = argument(key).plain.toScalar();
  for (std::size_t trace = 1; trace < traces_.size(); ++trace)
    ExpectFixed(AreSame(first, argument(key, trace).plain.toScalar()));
  return first.toDouble();
}

std::int64_t Operation::Axis(Key key, std::int64_t rank) const {
  return c10::maybe_wrap_dim(Int(key), rank < 0 ? this->rank() : rank);
}

Ints Operation::Axes(Key key) const {
  Ints axes = IntList(key);
  for (std::int64_t& axis : axes) axis = c10::maybe_wrap_dim(axis, rank());
  return axes.empty() || rank() == 0 ? AxesFrom(0, rank()) : axes;
}

Wire Operation::Numbers(Key key) const { return ListOf(Observe(key)); }

Observed Operation::ResultSize(std::int64_t axis, std::size_t index) const {
  Observed size;
  for (const Trace& trace : traces_)
    size.push_back(trace.values[call().results.at(index)].shape.at(axis));
  return size;
}

std::vector<Observed> Operation::ResultSizes() const {
  std::vector<Observed> sizes(result().shape.size());
  for (std::int64_t axis = 0; axis < std::ssize(sizes); ++axis)
    sizes[axis] = ResultSize(axis);
  return sizes;
}

Wire Operation::ListOf(const std::vector<Observed>& numbers) const {
  if (std::ranges::all_of(numbers, IsFixed)) {
    Ints list(numbers.size());
    std::ranges::transform(numbers, list.begin(),
                           [](const Observed& number) { return number[0]; });
    return graph_.List(list);
  }
  std::vector<Wire> parts;
  for (const Observed& number : numbers) {
    const std::optional<Wire> found = sizes_.Find(number);
    ExpectFixed(found.has_value());
    parts.push_back(*found);
  }
  return graph_.Concat(parts, 0);
}

void Mappings::Add(std::string_view names, const Mapping& mapping) {
  for (const std::string_view name : absl::StrSplit(names, ' '))
    by_name_.emplace(name, mapping);
}

const Mapping* Mappings::Find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &found->second;
}

Ints AxesFrom(std::int64_t first, std::int64_t end) {
  Ints axes(end - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

}  // namespace sconce::internal::to_onnx
