// What the mapping of an operator is given: one call, as it was in every trace.

#ifndef SCONCE_MODULES_ONNX_OPERATION_H_
#define SCONCE_MODULES_ONNX_OPERATION_H_

#include <cstddef>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sconce/modules/onnx/graph.h"
#include "sconce/modules/onnx/sizes.h"
#include "sconce/modules/onnx/trace.h"

namespace sconce::internal::to_onnx {

// An argument goes by its position, or by its name in the operator's schema.
using Key = std::variant<int, std::string_view>;

// Its methods throw for what differs between the traces in a way that they
// cannot express.
class Operation {
 public:
  Operation(std::span<const Trace> traces, std::size_t call, Graph& graph,
            Sizes& sizes, std::function<Wire(int)> wire_of)
      : traces_(traces),
        call_(call),
        graph_(graph),
        sizes_(sizes),
        wire_of_(std::move(wire_of)) {}

  const std::string& name() const { return call().name; }
  // It is false for None, and for a name that this overload lacks.
  bool has(Key key) const;
  bool is_tensor(Key key) const {
    return has(key) && !argument(key).values.empty();
  }

  // These take a tensor or a number.
  Wire In(Key key = 0) const;
  Wire In(Key key, at::ScalarType dtype) const;
  // It gives a wire without a name for None.
  Wire Optional(Key key) const { return has(key) ? In(key) : Wire(); }
  std::vector<Wire> Tensors(Key key) const;
  // It describes a tensor, or one of a list, as it was in the first trace.
  const Value& value(Key key = 0, std::size_t item = 0) const;
  std::int64_t rank(Key key = 0) const {
    return is_tensor(key) ? std::ssize(value(key).shape) : 0;
  }
  // It throws if that size varies.
  std::int64_t FixedSize(Key key, std::int64_t axis) const;

  // These are for arguments that do not vary. One number counts as a list, and
  // None as an empty one.
  std::int64_t Int(Key key) const { return IntList(key).at(0); }
  Ints IntList(Key key) const;
  std::int64_t ListSize(Key key) const { return std::ssize(Observe(key)); }
  std::vector<double> RealList(Key key) const;
  double Real(Key key, double otherwise = 0) const;
  bool Flag(Key key) const { return Real(key) != 0; }
  std::string Text(Key key) const {
    return has(key) ? argument(key).plain.toStringRef() : "";
  }
  // These count from the front of `rank` axes, or of the first argument's. An
  // empty list means all.
  std::int64_t Axis(Key key, std::int64_t rank = -1) const;
  Ints Axes(Key key) const;

  // Returns whole numbers that may vary, as a list in the graph.
  Wire Numbers(Key key) const;

  std::size_t results() const { return call().results.size(); }
  const Value& result(std::size_t index = 0) const {
    return traces_[0].values[call().results.at(index)];
  }
  at::ScalarType dtype() const { return result().dtype; }
  Observed ResultSize(std::int64_t axis, std::size_t index = 0) const;
  std::vector<Observed> ResultSizes() const;
  Wire ResultShape() const { return ListOf(ResultSizes()); }
  Wire ListOf(const std::vector<Observed>& numbers) const;

 private:
  const Call& call(std::size_t trace = 0) const {
    return traces_[trace].calls[call_];
  }
  const Argument& argument(Key key, std::size_t trace = 0) const;
  std::vector<Observed> Observe(Key key) const;

  std::span<const Trace> traces_;
  std::size_t call_;
  Graph& graph_;
  Sizes& sizes_;
  std::function<Wire(int)> wire_of_;
};

// It is thrown for a number that follows the inputs' sizes in a way that a
// graph cannot.
struct VariesWithSize : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A mapping gives an operator's results, which are then cast to their types. It
// may leave out later results, which are an error only if they are used.
struct Results : std::vector<Wire> {
  // NOLINTBEGIN(google-explicit-constructor): mappings return either.
  Results(const Wire& wire) : vector{wire} {}
  Results(std::vector<Wire> wires) : vector(std::move(wires)) {}
  // NOLINTEND(google-explicit-constructor)
};
using Mapping = std::function<Results(const Operation&, Graph&)>;

class Mappings {
 public:
  // `names` are separated by spaces.
  void Add(std::string_view names, const Mapping& mapping);
  // Returns null for an operator without one.
  const Mapping* Find(std::string_view name) const;

 private:
  std::map<std::string, Mapping, std::less<>> by_name_;
};

// Each of these has a file of its own.
void MapElementwise(Mappings& mappings);
void MapReductions(Mappings& mappings);
void MapShapes(Mappings& mappings);
void MapIndexing(Mappings& mappings);
void MapImageLayers(Mappings& mappings);
void MapSequenceLayers(Mappings& mappings);

// ONNX Runtime has little arithmetic on booleans and narrow integers.
inline at::ScalarType Computable(at::ScalarType dtype) {
  return at::isFloatingType(dtype) ? dtype : at::kLong;
}

// Returns the axes from `first` to before `end`.
Ints AxesFrom(std::int64_t first, std::int64_t end);

}  // namespace sconce::internal::to_onnx

#endif  // SCONCE_MODULES_ONNX_OPERATION_H_
