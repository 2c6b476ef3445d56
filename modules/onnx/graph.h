// Builds an ONNX graph node by node.

#ifndef SCONCE_MODULES_ONNX_GRAPH_H_
#define SCONCE_MODULES_ONNX_GRAPH_H_

#include <ATen/core/Tensor.h>
#include <onnx/onnx_pb.h>

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace sconce::internal::to_onnx {

inline constexpr int kOpset = 18;

using Ints = std::vector<std::int64_t>;

// A value in the graph. One without a name is an optional input that is left
// out.
struct Wire {
  std::string name;
  at::ScalarType dtype = at::kFloat;
};

using Attribute = std::variant<std::int64_t, double, std::string, Ints,
                               std::vector<std::string>>;
using Attributes = std::map<std::string, Attribute>;

// It throws for a type that ONNX lacks.
int OnnxType(at::ScalarType dtype);

class Graph {
 public:
  // Adds a node whose results have these types.
  std::vector<Wire> Node(const std::string& type,
                         const std::vector<Wire>& inputs,
                         const std::vector<at::ScalarType>& results,
                         const Attributes& attributes = {});
  // Adds a node whose one result has the type of its first input, or is boolean
  // if it compares.
  Wire Op(const std::string& type, const std::vector<Wire>& inputs,
          const Attributes& attributes = {});

  // `name` is kept if it is new. Equal tensors of a few elements are stored
  // once.
  Wire Constant(const at::Tensor& tensor, const std::string& name = "");
  Wire Number(const at::Scalar& value, at::ScalarType dtype);
  Wire List(const Ints& values);

  Wire Cast(const Wire& x, at::ScalarType dtype);
  // These take a number of x's type as their second input.
  Wire With(const std::string& type, const Wire& x, const at::Scalar& number);
  Wire Where(const Wire& condition, const Wire& yes, const Wire& no);
  Wire Reduce(const std::string& type, const Wire& x, const Ints& axes,
              bool keeps_axes);
  Wire Unsqueeze(const Wire& x, const Ints& axes);
  Wire Squeeze(const Wire& x, const Ints& axes);
  Wire Transpose(const Wire& x, std::int64_t rank, std::int64_t a,
                 std::int64_t b);
  Wire Slice(const Wire& x, std::int64_t axis, std::int64_t start,
             std::int64_t end, std::int64_t step = 1);
  Wire Concat(const std::vector<Wire>& parts, std::int64_t axis);
  Wire Shape(const Wire& x);
  // Returns a list of one size.
  Wire Size(const Wire& x, std::int64_t axis);
  // Returns the numbers below `count`, which is a list of one.
  Wire Range(const Wire& count);

  // Keeps the nodes' own names from being taken for one of the graph's inputs
  // or outputs.
  void Reserve(const std::string& name) { names_.insert(name); }
  // Removes the nodes, constants and inputs that no output needs.
  void Prune();
  onnx::GraphProto& proto() { return proto_; }
  // The constants are not yet in the proto, which may be too small for them.
  const std::vector<std::pair<std::string, at::Tensor>>& constants() const {
    return constants_;
  }

 private:
  std::string NewName(const std::string& wanted);

  onnx::GraphProto proto_;
  std::vector<std::pair<std::string, at::Tensor>> constants_;
  std::map<std::string, Wire> small_constants_;
  std::set<std::string> names_;
};

}  // namespace sconce::internal::to_onnx

#endif  // SCONCE_MODULES_ONNX_GRAPH_H_
