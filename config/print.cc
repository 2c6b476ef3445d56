#include "sconce/config/print.h"

#include "sconce/config/printer.h"

namespace sconce {

std::string PrintConfig(const Message& config) { return PrintFields(config); }

}  // namespace sconce
