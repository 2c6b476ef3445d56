// Python's arithmetic, with which a graph computes sizes.

#ifndef SCONCE_MODULES_EXPORTED_PYTHON_OPERATORS_H_
#define SCONCE_MODULES_EXPORTED_PYTHON_OPERATORS_H_

#include <ATen/core/ivalue.h>

#include <string_view>
#include <vector>

namespace sconce::internal::exported {

using PythonOperator = c10::IValue (*)(const std::vector<c10::IValue>&);

// Takes a name such as "_operator.floordiv", and returns null for an unknown
// one.
PythonOperator FindPythonOperator(std::string_view name);

}  // namespace sconce::internal::exported

#endif  // SCONCE_MODULES_EXPORTED_PYTHON_OPERATORS_H_
