// Keeps names from files from driving the terminal that shows them.

#ifndef SCONCE_BASE_TERMINAL_TEXT_H_
#define SCONCE_BASE_TERMINAL_TEXT_H_

#include <ostream>
#include <streambuf>
#include <string>
#include <string_view>

namespace sconce::internal {

// Returns `text` with C's escapes in place of whatever could drive a terminal:
// control characters other than newline and tab, Unicode's overrides of
// direction, and bytes that are not UTF-8. Escaping twice changes nothing more.
std::string EscapeForTerminal(std::string_view text);

// A stream that passes all that it gets to another through EscapeForTerminal.
// It fails when the other does.
class EscapingStream : public std::ostream {
 public:
  // `out` must outlive it.
  explicit EscapingStream(std::ostream& out);
  ~EscapingStream() override;

 private:
  // Holds text back until a newline or a flush, so no character is split.
  class Buffer : public std::streambuf {
   public:
    explicit Buffer(std::ostream& out) : out_(out) {}

   protected:
    int_type overflow(int_type byte) override;
    int sync() override;

   private:
    bool PassOn();

    std::ostream& out_;
    std::string line_;
  };

  Buffer buffer_;
};

}  // namespace sconce::internal

#endif  // SCONCE_BASE_TERMINAL_TEXT_H_
