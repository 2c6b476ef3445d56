#include "sconce/checkpoint/formats/tensors/element_types.h"

#include <algorithm>
#include <array>

namespace sconce {
namespace {

constexpr auto kTypes = std::to_array<ElementType>({
    {at::kFloat, "float32", "F32", "FloatStorage"},
    {at::kDouble, "float64", "F64", "DoubleStorage"},
    {at::kHalf, "float16", "F16", "HalfStorage"},
    {at::kBFloat16, "bfloat16", "BF16", "BFloat16Storage"},
    {at::kLong, "int64", "I64", "LongStorage"},
    {at::kInt, "int32", "I32", "IntStorage"},
    {at::kShort, "int16", "I16", "ShortStorage"},
    {at::kChar, "int8", "I8", "CharStorage"},
    {at::kByte, "uint8", "U8", "ByteStorage"},
    {at::kBool, "bool", "BOOL", "BoolStorage"},
    {at::kUInt16, "uint16", "U16", ""},
    {at::kUInt32, "uint32", "U32", ""},
    {at::kUInt64, "uint64", "U64", ""},
    {at::kComplexHalf, "complex32", "", ""},
    {at::kComplexFloat, "complex64", "C64", "ComplexFloatStorage"},
    {at::kComplexDouble, "complex128", "", "ComplexDoubleStorage"},
    {at::kFloat8_e4m3fn, "float8_e4m3fn", "F8_E4M3", ""},
    {at::kFloat8_e4m3fnuz, "float8_e4m3fnuz", "F8_E4M3FNUZ", ""},
    {at::kFloat8_e5m2, "float8_e5m2", "F8_E5M2", ""},
    {at::kFloat8_e5m2fnuz, "float8_e5m2fnuz", "F8_E5M2FNUZ", ""},
    {at::kFloat8_e8m0fnu, "float8_e8m0fnu", "F8_E8M0", ""},
    {at::kFloat4_e2m1fn_x2, "float4_e2m1fn_x2", "F4", ""},
});

}  // namespace

std::span<const ElementType> ElementTypes() { return kTypes; }

const ElementType* FindElementType(at::ScalarType type) {
  const auto* found = std::ranges::find(kTypes, type, &ElementType::type);
  return found == kTypes.end() ? nullptr : found;
}

const ElementType* FindElementType(std::string_view ElementType::* format,
                                   std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, format);
  return name.empty() || found == kTypes.end() ? nullptr : found;
}

std::string_view TypeName(at::ScalarType type) {
  const ElementType* known = FindElementType(type);
  return known != nullptr ? known->python : c10::toString(type);
}

}  // namespace sconce
