#ifndef SCONCE_CHECKPOINT_FORMATS_TENSORS_ELEMENT_TYPES_H_
#define SCONCE_CHECKPOINT_FORMATS_TENSORS_ELEMENT_TYPES_H_

#include <c10/core/ScalarType.h>

#include <span>
#include <string_view>

namespace sconce {

// This holds a type of element and its name in each format. A name is empty
// where the format has none.
struct ElementType {
  at::ScalarType type;
  // This is the attribute of Python's `torch`, such as "float32".
  std::string_view python;
  std::string_view safetensors;
  // `torch.save` keeps types without a storage class in an UntypedStorage.
  std::string_view storage_class;
};

// Returns all the types that files can hold.
std::span<const ElementType> ElementTypes();

// Both return null for an unknown type.
const ElementType* FindElementType(at::ScalarType type);
const ElementType* FindElementType(std::string_view ElementType::* format,
                                   std::string_view name);

// Returns Python's name for `type`, or LibTorch's if no file can hold it.
std::string_view TypeName(at::ScalarType type);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TENSORS_ELEMENT_TYPES_H_
